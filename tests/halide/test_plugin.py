"""The autoscheduler plug-in, from Python and from a generator."""

import os
import subprocess
from pathlib import Path

import halide as hl
import pytest
from harness import BINARY, ROOT, Case
from test_conformance import CASES, UNSCHEDULED


@pytest.fixture(scope="module")
def plugin():
    built = subprocess.run(
        [ROOT / "scripts/build-plugin", hl.install_dir()], check=True, stdout=subprocess.PIPE, text=True
    )
    path = built.stdout.splitlines()[-1]
    hl.load_plugin(path)
    return path


def wrapper(folder, first):
    """A `loopwright` in `folder` that runs a line of shell before the real one."""
    script = folder / "loopwright"
    script.write_text(f'#!/bin/sh\n{first}\nexec "{Path(BINARY).resolve()}" "$@"\n')
    script.chmod(0o755)
    return script


@pytest.fixture
def commands(plugin, tmp_path, monkeypatch):
    """The file in which the plug-in's command lines are noted. It finds the executable on PATH."""
    wrapper(tmp_path, f'echo "$@" >> "{tmp_path}/commands"')
    monkeypatch.delenv("LOOPWRIGHT", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path / "commands"


def autoschedule(case, target="host", **params):
    return case.pipeline.apply_autoscheduler(hl.Target(target), hl.AutoschedulerParams("Loopwright", params))


@pytest.mark.parametrize("name", UNSCHEDULED)
def test_case(name, commands, tmp_path):
    case = Case(CASES[name])
    assert "find(" in autoschedule(case, parallelism="2").schedule_source
    for size in [case.size, case.other_sizes[0]]:
        case.bind(size, tmp_path)
        case.compare(case.in_halide(case.pipeline, size), case.expected(size), f"at {size}")


@pytest.mark.parametrize("kept", ["", "`r$y`, v, "])
def test_a_reduction_variable_is_found_after_rfactor_has_moved_it(kept, plugin, tmp_path, monkeypatch):
    case = Case(CASES["disc_of_runtime_radius"])
    out = case.pipeline.outputs()[0].name()
    (tmp_path / "fixed").write_text(
        f"`{out}`.update(0).rfactor({kept}as partial)\npartial.compute_root().update(0).unroll(`r$x`, 2)"
    )
    # The search is told to keep these directives.
    keep = f'[ "$1" = schedule ] && set -- "$@" --keep "{tmp_path}/fixed"'
    monkeypatch.setenv("LOOPWRIGHT", str(wrapper(tmp_path, keep)))
    assert "rfactor" in autoschedule(case).schedule_source
    case.bind(case.size, tmp_path)
    case.compare(case.in_halide(case.pipeline, case.size), case.expected(case.size), "factored")


def scaled(case):
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = case.input("src", "f32", lambda w, _: (w + 1,))[x + 1] * case.param("gain", "f32", 0.5)
    case.output(out, lambda w, _: (w,))


def test_parameters_estimates_and_the_target_are_passed_on(commands, tmp_path):
    case = Case(scaled)
    autoschedule(case, budget="1", parallelism="3")
    case.bind(case.size, tmp_path)
    case.compare(case.in_halide(case.pipeline, case.size), case.expected(case.size), "tuned")
    autoschedule(Case(scaled), "arm-64-linux")
    tuning, _, searching, _ = commands.read_text().splitlines()
    for words in [
        "autotune --budget=1 --threads=3",
        "--target host",
        "--param=gain=0.5",
        "--estimate=src=204",
    ]:
        assert words in tuning
    assert searching.startswith("schedule") and "--target aarch64" in searching


def test_mistakes_are_explained(commands, monkeypatch):
    with pytest.raises(hl.HalideError, match="no parameter 'beam'"):
        autoschedule(Case(scaled), beam="3")
    with pytest.raises(hl.HalideError, match="invalid value 'soon'"):
        autoschedule(Case(scaled), budget="soon")
    with pytest.raises(hl.HalideError, match="with no schedule"):
        autoschedule(Case(next(define for name, define in CASES.items() if name not in UNSCHEDULED)))
    monkeypatch.setenv("LOOPWRIGHT", "/no/such/file")
    with pytest.raises(hl.HalideError, match="set LOOPWRIGHT"):
        autoschedule(Case(scaled))


def test_generator(plugin, commands, tmp_path):
    halide = Path(hl.install_dir())
    cxx = ["c++", "-std=c++17", "-isystem", halide / "include"]
    link = [f"-L{halide}/lib64", f"-Wl,-rpath,{halide}/lib64", "-lHalide_GenGen", "-lHalide"]
    subprocess.run(
        [*cxx, Path(__file__).with_name("generator.cpp"), *link, "-o", tmp_path / "generator"], check=True
    )
    flags = ["-g", "box", "-o", tmp_path, "-e", "schedule,stmt", "-p", plugin, "target=host"]
    subprocess.run(
        [tmp_path / "generator", *flags, "autoscheduler=Loopwright", "autoscheduler.parallelism=4"],
        check=True,
    )
    assert "halide_do_par_for" in (tmp_path / "box.stmt").read_text()
    subprocess.run([*cxx, "-fsyntax-only", "-x", "c++", tmp_path / "box.schedule.h"], check=True)
