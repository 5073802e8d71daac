import halide as hl


def _own(pipeline, expr):
    """`expr`, with the pipeline's own inputs and parameters in place of those of the same names."""
    probe = hl.Func()
    probe[()] = expr
    data, wanted = hl.serialize_pipeline(hl.Pipeline(probe), get_params=True)
    _, own = hl.serialize_pipeline(pipeline, get_params=True)
    for name in wanted.keys() - own.keys():
        raise LookupError(f"this schedule needs an input or a parameter named {name!r}")
    return hl.deserialize_pipeline(data, own).outputs()[0].value()
