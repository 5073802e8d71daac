import subprocess
import sys
from pathlib import Path

import loopwright as lw
import numpy as np
from numpy.testing import assert_array_equal

CALL = "import loopwright as lw, numpy as np; print(lw.load('blur.lw')(photo=np.ones((40, 60), 'f4')).sum())"


def entries():
    """An entry that is made again has another inode."""
    return {path.name: path.stat().st_ino for path in Path("cache").iterdir()}


def test_processes_share_entries_among_similar_sizes(photo):
    racers = [subprocess.Popen([sys.executable, "-c", CALL], stdout=subprocess.PIPE) for _ in range(3)]
    assert [racer.communicate()[0] for racer in racers] == [b"9600.0\n"] * 3
    before = entries()
    lw.load("blur.lw")(photo=photo, gain=5)
    assert entries() == before and len(before) == 2


def test_whatever_a_kernel_depends_on_is_in_its_key(blur, photo):
    variants = [blur, lw.parse(str(blur).replace("+", "-")), *(lw.load("blur.lw", **it) for it in OPTIONS)]
    for count, pipeline in enumerate(variants, 1):
        pipeline.compile("")
        assert len(entries()) == count


OPTIONS = [{"threads": 7}, {"target": "sse2"}, {"strict_float": True}]


def test_damaged_and_swapped_entries_are_made_again(blur, photo, blurred):
    blur(photo=photo)
    first, second = Path("cache").iterdir()
    whole = first.read_bytes(), second.read_bytes()
    for contents in (whole[::-1], [it[:-9] for it in whole], [b"", b""]):
        first.write_bytes(contents[0]), second.write_bytes(contents[1])
        assert_array_equal(lw.load("blur.lw")(photo=photo), blurred(photo))
        assert (first.read_bytes(), second.read_bytes()) == whole


def test_the_cache_is_bounded_and_deletes_only_its_own(blur, monkeypatch):
    monkeypatch.setenv("LOOPWRIGHT_CACHE_MIB", "1")
    Path("cache").mkdir()
    for name in ("old.lwcache", "notes.txt"):
        Path("cache", name).write_bytes(bytes(1 << 20))
    lw.load("blur.lw").compile("")
    assert len(entries()) == 2 and "notes.txt" in entries() and "old.lwcache" not in entries()


def test_a_cache_that_cannot_be_written_stops_nothing(photo, blurred, monkeypatch):
    monkeypatch.setenv("LOOPWRIGHT_CACHE", "blur.lw/cache")
    assert_array_equal(lw.load("blur.lw")(photo=photo), blurred(photo))


def test_a_kept_schedule_is_what_plain_calls_use(blur, photo):
    blur(photo=photo)
    before = entries()
    blur.bind(photo=photo).keep("rows.compute_root()")
    blur(photo=photo)
    assert len(entries().keys() - before.keys()) == 2, "the schedule, and its code"
    assert lw.load("blur.lw").bind(photo=photo[1:]).schedule.strip() == "rows.compute_root()"
    assert blur.bind(photo=np.zeros((300, 300), "f4")).schedule.strip() != "rows.compute_root()"
