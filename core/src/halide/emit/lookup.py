import contextlib
import itertools
import re

import halide as hl


def _finder(pipeline):
    """Finds Funcs by name, less the numbers that Halide adds: `sum$2` is a `sum`."""
    funcs = {}
    with contextlib.suppress(hl.HalideError):  # Raised past the last Func.
        for func in map(pipeline.get_func, itertools.count()):
            stem = re.sub(r"\$[0-9]+", "", func.name()).replace("$", "_")
            stem = re.sub(r"^(f|p|lambda_)[0-9]+(_im)?\Z", r"\1\2", stem)
            funcs.setdefault(stem, []).append(func)

    def calls(caller, func):
        exprs = list(caller.values())
        for update in range(caller.num_update_definitions()):
            exprs += [*caller.update_args(update), *caller.update_values(update)]
        call = rf"(?<![\w$]){re.escape(func.name())}\("
        return func.name() != caller.name() and re.search(call, repr(exprs))

    def find(stem, index=0, of=1, caller=None):
        """One of several, counted in the order of their making, among those that `caller` calls."""
        found = funcs.get(stem, [])
        if len(found) > of and caller is not None:
            found = [func for func in found if calls(caller, func)]
        if len(found) != of:
            raise LookupError(f"this schedule needs {of} Func(s) named {stem!r}, but finds {len(found)}")
        return sorted(found, key=lambda func: [int(n) for n in re.findall("[0-9]+", func.name())])[index]

    return find
