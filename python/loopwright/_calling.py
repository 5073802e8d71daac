"""From keyword arguments to a run. The usual call repeats the sizes of an earlier one, and is kept short."""

import difflib
import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import Array, Slot, allocate, is_usable, usable
from ._native import Error

Shapes = list[tuple[str, tuple[int, ...]]]

# So many sizes are remembered for each pipeline.
MOST_CALLS = 1024


class Signature:
    """What a call takes, which leaves out the constant inputs that are attached."""

    def __init__(self, pipeline: _native.Pipeline, attached: Mapping[str, Array]) -> None:
        lists = json.loads(pipeline.signature())
        self.inputs, self.params, self.outputs = (
            list(map(Slot.of, lists[role])) for role in ("inputs", "params", "outputs")
        )
        self.constants = {slot.name: slot for slot in self.inputs if slot.is_constant}
        self.attached = {name: usable(self.constant(name).view(array)) for name, array in attached.items()}
        self.inputs = [slot for slot in self.inputs if slot.name not in attached]
        self.names = frozenset(slot.name for slot in self.inputs + self.params + self.outputs)

    def constant(self, name: str) -> Slot:
        if name not in self.constants:
            raise Error(f"there is no constant input called `{name}`\n  help: declare it as `constant input`")
        return self.constants[name]

    def check_names(self, arguments: Mapping[str, Any]) -> None:
        for name in arguments.keys() - self.names:
            known = difflib.get_close_matches(name, self.names, 1) or sorted(self.names)
            raise Error(
                f"there is no input, parameter or output called `{name}`\n  help: use `{'`, `'.join(known)}`"
            )

    def bind(self, pipeline: _native.Pipeline, arguments: Mapping[str, Any]) -> _native.Bindings:
        """With copies of the inputs.

        Anything may be left out, and a tuple stands for an array of that shape.
        """
        self.check_names(arguments)
        given = [slot for slot in self.inputs + self.outputs if slot.name in arguments]
        shapes = [(slot.sized_as, shape_of(slot, arguments[slot.name])) for slot in given]
        params = [(slot.name, arguments[slot.name]) for slot in self.params if slot.name in arguments]
        arrays = [slot for slot in self.inputs if not isinstance(arguments.get(slot.name, ()), tuple)]
        data = [(slot.name, usable(slot.view(arguments[slot.name]))) for slot in arrays]
        self.check_numbers(arguments)
        return _native.Bindings(pipeline, shapes, params, [*data, *self.attached.items()])

    def check_numbers(self, arguments: Mapping[str, Any]) -> None:
        for slot in self.params:
            if not hasattr(value := arguments.get(slot.name, 0), "__float__"):
                raise Error(f"the parameter `{slot.name}` takes a number, and not a {type(value).__name__}")


def shape_of(slot: Slot, value: Any) -> tuple[int, ...]:
    if not isinstance(value, tuple):
        return slot.view(value).shape
    if len(value) != len(slot.dimensions) or not all(
        isinstance(n, int | np.integer) and n >= 0 for n in value
    ):
        raise Error(
            f"`{slot.name}` has the axes ({', '.join(reversed(slot.dimensions))}), which {value} is no "
            "shape for"
        )
    return value


class Caller:
    """Runs the kernels that `choose` gives for each new size."""

    # Goes up when a tuned schedule is kept, which makes every choice so far stale.
    tunings = 0

    def __init__(
        self,
        pipeline: _native.Pipeline,
        signature: Signature,
        choose: Callable[[_native.Bindings], _native.Kernel],
    ) -> None:
        self.pipeline, self.signature, self.choose = pipeline, signature, choose
        self.calls: dict[tuple[Any, ...], tuple[_native.Call, list[list[int]]]] = {}
        self.tunings_seen = Caller.tunings

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        signature = self.signature
        if not signature.names.issuperset(arguments):
            signature.check_names(arguments)
        inputs, params = [], []
        key: list[Any] = [Caller.tunings]
        for slot in signature.inputs:
            array: Any = arguments.get(slot.name)
            if array is None:
                raise Error(f"the input `{slot.name}` is missing\n  help: add `{slot.name}=array`")
            if (
                type(array) is not np.ndarray
                or array.dtype is not slot.dtype
                or array.ndim != len(slot.dimensions)
            ):
                array = slot.view(array)
            inputs.append(usable(array))
            key.append(array.shape)
        for slot in signature.params:
            value = arguments.get(slot.name, slot.default)
            if not hasattr(value, "__float__"):
                signature.check_numbers(arguments)
                raise Error(f"the parameter `{slot.name}` has no default\n  help: add `{slot.name}=value`")
            params.append(value)
            if slot.is_size:
                key.append(float(value))
        given = [slot for slot in signature.outputs if slot.name in arguments]
        sizes = [(slot.sized_as, shape_of(slot, arguments[slot.name])) for slot in given]

        found = self.calls.get(known := (*key, *sizes))
        call, shapes = found or self.prepare(known, inputs, params, sizes)
        if given:
            results = self.run_in_place(call, shapes, inputs, params, arguments)
        else:
            results = [
                allocate(shape, slot.dtype) for slot, shape in zip(signature.outputs, shapes, strict=True)
            ]
            call.run(inputs, params, results)
        if len(results) == 1:
            return results[0]
        return {slot.name: result for slot, result in zip(signature.outputs, results, strict=True)}

    def prepare(
        self, key: tuple[Any, ...], inputs: list[Array], params: list[Any], sizes: Shapes
    ) -> tuple[_native.Call, list[list[int]]]:
        shapes = [(slot.name, array.shape) for slot, array in zip(self.signature.inputs, inputs, strict=True)]
        values = [(slot.name, value) for slot, value in zip(self.signature.params, params, strict=True)]
        bindings = _native.Bindings(self.pipeline, shapes + sizes, values, [*self.signature.attached.items()])
        call = self.choose(bindings).at(bindings)
        # Stale calls are never looked up again, yet each holds a copy of the constant inputs.
        if len(self.calls) >= MOST_CALLS or self.tunings_seen != Caller.tunings:
            self.calls.clear()
            self.tunings_seen = Caller.tunings
        return self.calls.setdefault(key, (call, call.output_shapes()))

    def run_in_place(
        self,
        call: _native.Call,
        shapes: list[list[int]],
        inputs: list[Array],
        params: list[Any],
        arguments: Mapping[str, Any],
    ) -> list[Any]:
        """Fills the arrays that were passed as outputs: through a copy, those that code cannot use where they
        lie.
        """
        slots = self.signature.outputs
        passed = [slot for slot in slots if not isinstance(arguments.get(slot.name, ()), tuple)]
        targets = {slot.name: slot.view(arguments[slot.name]) for slot in passed}
        check_targets(targets)
        outputs = []
        for slot, shape in zip(slots, shapes, strict=True):
            if (target := targets.get(slot.name)) is None:
                outputs.append(allocate(shape, slot.dtype))
                continue
            # The elements of a tuple are reached through one set of strides.
            fits = is_usable(target) and (slot.name == slot.sized_as or target.flags.c_contiguous)
            is_apart = not any(np.may_share_memory(target, other) for other in inputs + outputs)
            # The copy starts as the target is, since `undef` leaves elements alone.
            outputs.append(target if fits and is_apart else np.array(target, order="C"))
        call.run(inputs, params, outputs)
        for slot, output in zip(slots, outputs, strict=True):
            if (target := targets.get(slot.name, output)) is not output:
                target[...] = output
        return [
            arguments[slot.name] if slot.name in targets else it
            for slot, it in zip(slots, outputs, strict=True)
        ]


def check_targets(targets: Mapping[str, Array]) -> None:
    for name, target in targets.items():
        if not target.flags.writeable:
            raise Error(f"the output `{name}` was given a read-only array")
        if not target.flags.c_contiguous and overlaps_itself(target):
            raise Error(f"elements of the output `{name}` share memory")
    for (first, one), (second, other) in itertools.combinations(targets.items(), 2):
        if np.shares_memory(one, other):
            raise Error(f"the outputs `{first}` and `{second}` share memory")


def overlaps_itself(array: Array) -> bool:
    """Unless each axis steps over all those with shorter steps, as it does in any slice or transpose."""
    inside = array.itemsize
    for step, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and step < inside:
            return True
        inside += step * (extent - 1)
    return False
