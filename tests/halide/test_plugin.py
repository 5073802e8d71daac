"""The autoscheduler plug-in."""

import json
import os
import subprocess
from pathlib import Path

import halide as hl
import pytest
from harness import BINARY, Case, call
from test_conformance import CASES, UNSCHEDULED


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


@pytest.mark.parametrize("name", sorted(set(CASES) - set(UNSCHEDULED)))
def test_a_schedule_is_completed(name, commands, tmp_path):
    case = Case(CASES[name])
    case.bind(case.size, tmp_path)
    want = case.expected(case.size)
    autoschedule(case, parallelism="2")
    case.pipeline.invalidate_cache()
    case.compare(case.in_halide(case.pipeline, case.size), want, "completed")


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
    emitted = call("emit", case.serialize(tmp_path), "--schedule", tmp_path / "fixed", "--as", "json")
    # The answer is this schedule, in place of a search's.
    (tmp_path / "answer").write_text(json.dumps(json.loads(emitted)["halide"]) + "\n")
    monkeypatch.setenv("LOOPWRIGHT", str(wrapper(tmp_path, f'exec cat "{tmp_path}/answer"')))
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
    tuning, searching = commands.read_text().splitlines()
    for words in ["--budget=1 --threads=3", "--target host", "--param=gain=0.5", "--estimate=src=0..204"]:
        assert words in tuning
    assert "--budget" not in searching and "--target aarch64" in searching


def test_mistakes_are_explained(commands, monkeypatch):
    with pytest.raises(hl.HalideError, match="no parameter 'beam'"):
        autoschedule(Case(scaled), beam="3")
    with pytest.raises(hl.HalideError, match="invalid value 'soon'"):
        autoschedule(Case(scaled), budget="soon")
    monkeypatch.setenv("LOOPWRIGHT", "/no/such/file")
    with pytest.raises(hl.HalideError, match="set LOOPWRIGHT"):
        autoschedule(Case(scaled))


def test_a_trial_pays_the_page_faults_that_a_new_program_would(tmp_path):
    here, program = Path(__file__).parent, tmp_path / "scratch"
    sources = here / "../../autoscheduler/halide-plugin"
    files = [here / "scratch.cpp", sources / "heap.cpp"]
    subprocess.run(
        ["c++", "-std=c++17", "-pthread", "-I", sources, *files, "-ldl", "-o", program], check=True
    )

    def faults(heap, blocks, size):
        return int(subprocess.check_output([program, heap, str(blocks), str(size)]))

    # glibc keeps up to twice the largest block that was freed.
    for blocks, size, returned in [(1, 1 << 20, False), (8, 200_000, True), (40, 50_000, True)]:
        new = faults("new", blocks, size)
        assert (new > 200) == returned
        assert faults("trial", blocks, size) == pytest.approx(new, abs=50)
