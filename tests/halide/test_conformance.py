"""Each case gives Halide's result, whichever way it goes through Loopwright.

The cases share one process, so Halide numbers their names differently every time they are defined.
"""

import pytest
from harness import Case, call, for_halide, load_cases

CASES = load_cases("cases.py", "more_cases.py")
# The interpreter is slow, and some manual schedules need room.
SMALL = (67, 35)
UNSCHEDULED = [name for name, define in CASES.items() if not Case(define).scheduled]


@pytest.mark.parametrize("name", CASES)
def test_import_and_export(name, tmp_path):
    """With the file's schedule; then emitted whole, in Halide; then as `.lw`, interpreted."""
    case, text, module = Case(CASES[name]), tmp_path / "case.lw", tmp_path / "emitted.py"
    file, flags = case.serialize(tmp_path), case.bind(case.size, tmp_path)
    want = case.expected(case.size)
    if case.scheduled:
        case.compare(case.in_loopwright(tmp_path, file, *flags), want, "its own schedule")

    call(
        "emit",
        file,
        *flags,
        *case.quick_schedule(tmp_path, flags),
        "--as",
        "halide-py",
        "--algorithm",
        "-o",
        module,
    )
    case.compare(case.in_halide(case.redefined(module), case.size), want, "emitted with its algorithm")

    call("emit", file, "--as", "lw", "-o", text)
    assert call("emit", text, "--as", "lw") == text.read_text()
    flags, want = case.bind(SMALL, tmp_path), case.expected(SMALL)
    case.compare(case.in_loopwright(tmp_path, text, "--interpret", *flags), want, "as .lw")


@pytest.mark.parametrize("name", UNSCHEDULED)
def test_searched_schedule(name, tmp_path):
    """At its own size and at awkward ones, here and, applied to a second definition, in Halide."""
    case, schedule, module = Case(CASES[name]), tmp_path / "case.schedule", tmp_path / "emitted.py"
    file = case.serialize(tmp_path)
    call("schedule", file, *case.bind(case.size, tmp_path), "--beam", 2, "-o", schedule)
    call("emit", file, "--schedule", for_halide(schedule, name), "--as", "halide-py", "-o", module)
    renumbered = Case(CASES[name]) if case.is_repeatable else case
    renumbered.apply_emitted(module)
    for size in [case.size, *case.other_sizes]:
        flags = case.bind(size, tmp_path)
        want = case.expected(size)
        case.compare(case.in_loopwright(tmp_path, file, "--schedule", schedule, *flags), want, f"at {size}")
        renumbered.bind(size, tmp_path)
        case.compare(renumbered.in_halide(renumbered.pipeline, size), want, f"emitted, at {size}")
