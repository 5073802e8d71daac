"""Walks a graph: folds what is known before the run, and writes the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator

from .._arrays import Array
from .._native import Error
from . import _operators  # noqa: F401 (it fills the table)
from ._node import OPERATORS, Node, UnknownValue
from ._writer import Tensor, Writer

OLDEST_OPSET = 11
STANDARD = ("", "ai.onnx")
# These read only the shape or the type of their last input, which is known.
BLIND = {"Shape", "Size", "EyeLike", "CastLike"}
# These are never folded: they draw random numbers, or read more than their inputs.
IMPURE = {"Bernoulli", "Multinomial", "If", "Loop", "Scan", "SequenceMap"}
IMPURE |= {f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")}


def free_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    initialized = {it.name for it in graph.initializer}
    return [it for it in graph.input if it.name not in initialized]


def convert(
    model: onnx.ModelProto,
    shapes: Mapping[str, Sequence[int]],
    known: Mapping[str, Array],
    strict_float: bool = False,
) -> Writer:
    """`known` has values for some of the inputs, which then are constants."""
    opset, graph = opset_of(model), expanded(model).graph
    inputs, nodes = (
        [it for it in free_inputs(graph) if it.name not in known],
        needed(graph.node, (it.name for it in graph.output)),
    )
    for name in shapes.keys() - {it.name for it in free_inputs(graph)}:
        raise Error(f"the model has no input `{name}`; it has {', '.join(f'`{it.name}`' for it in inputs)}")
    check_operators(nodes, {it.name for it in inputs}, opset)

    writer = Writer((it.name for it in [*inputs, *graph.output]), strict_float)
    values = {it.name: onnx.numpy_helper.to_array(it) for it in graph.initializer} | dict(known)
    tensors = {name: writer.constant(name, value) for name, value in values.items()}
    tensors |= {it.name: writer.input(it.name, *declared(it, shapes.get(it.name))) for it in inputs}
    for proto in nodes:
        try:
            results = run(proto, opset, [tensors[name] if name else None for name in proto.input], writer)
            tensors |= {name: results[at] for at, name in enumerate(proto.output) if name}
        except UnknownValue:
            raise
        except (Error, IndexError, KeyError, TypeError, ValueError) as error:
            raise Error(
                f"cannot convert the {proto.op_type} node `{proto.name or proto.output[0]}`: {error}"
            ) from error
    names = {it.name for it in inputs}
    for output in graph.output:
        if output.name not in tensors or not output.type.HasField("tensor_type"):
            raise Error(f"the output `{output.name}` is no tensor that the model computes")
        writer.output(
            writer.fresh(output.name) if output.name in names else output.name, tensors[output.name]
        )
        names.add(output.name)
    return writer


def declared(
    value: onnx.ValueInfoProto, given: Sequence[int] | None
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if not value.type.HasField("tensor_type"):
        raise Error(f"the input `{value.name}` is no tensor")
    kind = value.type.tensor_type
    dims = [
        it.dim_value if it.HasField("dim_value") and it.dim_value >= 0 else it.dim_param or "?"
        for it in kind.shape.dim
    ]
    shape = dims if given is None else [int(extent) for extent in given]
    is_open = any(isinstance(it, str) or it < 0 for it in shape) or (
        given is None and not kind.HasField("shape")
    )
    fits = len(shape) == len(dims) and all(
        a == b or isinstance(b, str) for a, b in zip(shape, dims, strict=True)
    )
    if is_open or (kind.HasField("shape") and not fits):
        raise Error(
            f"the input `{value.name}` has the shape "
            f"({', '.join(map(str, dims))}){'' if given is None else f', and not {tuple(given)}'}\n"
            "  help: give its extents, as in "
            f"`shapes={{{value.name!r}: {tuple(1 if isinstance(it, str) else it for it in dims)}}}`"
        )
    return tuple(map(int, shape)), onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)


def run(proto: onnx.NodeProto, opset: int, inputs: list[Tensor | None], writer: Writer) -> list[Tensor]:
    if proto.op_type in BLIND and (last := inputs[-1]):
        inputs = [*inputs[:-1], replace(last, value=np.broadcast_to(np.zeros((), last.dtype), last.shape))]
    feeds = {name: it.value for name, it in zip(proto.input, inputs, strict=True) if it}
    if all(value is not None for value in feeds.values()):
        values = evaluate(proto, opset, feeds)
        return [
            writer.constant(name, np.asarray(value))
            for name, value in zip(proto.output, values, strict=False)
        ]
    results = OPERATORS[proto.op_type](Node(proto, opset, inputs, writer), *inputs)
    results = results if isinstance(results, list) else [results]
    if any(proto.output[len(results) :]):
        raise Error(f"only {len(results)} of its outputs are supported")
    return results


def evaluate(node: onnx.NodeProto, opset: int, feeds: dict[str, Any]) -> Any:
    # Given a node alone, the evaluator takes the latest opset whatever it is told.
    inputs, outputs = ([onnx.ValueInfoProto(name=it) for it in names if it] for names in (feeds, node.output))
    graph = onnx.helper.make_graph([node], "folded", inputs, outputs)
    with np.errstate(all="ignore"):
        values = iter(ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds))
    return [name and next(values) for name in node.output]


def opset_of(model: onnx.ModelProto) -> int:
    return next((it.version for it in model.opset_import if it.domain in STANDARD), OLDEST_OPSET)


def expanded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With their definitions in place of the model's own functions, and of the standard ones that the table
    lacks.
    """
    model, opset = onnx.inliner.inline_local_functions(model) if model.functions else model, opset_of(model)
    kinds = {node.op_type for node in model.graph.node if node.domain in STANDARD} - OPERATORS.keys() - BLIND
    schemas: list[Any] = [
        onnx.defs.get_schema(kind, opset) for kind in sorted(kinds) if onnx.defs.has(kind, opset)
    ]
    defined = [("", it.name) for it in schemas if it.has_function or it.has_context_dependent_function]
    if not defined:
        return model
    typed = onnx.shape_inference.infer_shapes(model)
    return onnx.inliner.inline_selected_functions(typed, defined, inline_schema_functions=True)


def needed(nodes: Sequence[onnx.NodeProto], results: Iterable[str]) -> list[onnx.NodeProto]:
    wanted, kept = set(results), []
    for node in reversed(nodes):
        if wanted.intersection(filter(None, node.output)):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


def varying(nodes: Sequence[onnx.NodeProto], inputs: set[str]) -> set[str]:
    """The tensors that depend on the values of `inputs`."""
    names = set(inputs)
    for node in nodes:
        if names.intersection(node.input[:-1] if node.op_type in BLIND else node.input):
            names.update(filter(None, node.output))
    return names


def check_operators(nodes: Sequence[onnx.NodeProto], inputs: set[str], opset: int) -> None:
    unknown, missing = varying(nodes, inputs), set()
    for node in nodes:
        kind = node.op_type
        if node.domain not in STANDARD:
            missing.add(f"{node.domain}.{kind}")
        elif (
            not onnx.defs.has(kind, opset)
            or kind in IMPURE
            or (kind not in OPERATORS and unknown.intersection(node.output))
        ):
            missing.add(kind)
        elif onnx.defs.get_schema(kind, max(opset, OLDEST_OPSET)).since_version > opset:
            missing.add(f"{kind} of opset {opset} (`onnx.version_converter` upgrades it)")
    if missing:
        raise Error(f"the model has operators that are not supported: {', '.join(sorted(missing))}")
