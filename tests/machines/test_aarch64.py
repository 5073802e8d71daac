"""The conformance pipelines, run on the plainest AArch64 processor, against the interpreter."""

import json
import re
import subprocess

import numpy as np
import pytest
from harness import Case, call, load_cases

CASES = load_cases("cases.py", "more_cases.py")
SIZE = (67, 35)


def c_buffer(name, array):
    """A buffer over the file `name`, in which `array` is stored."""
    kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
    steps = np.cumprod([1, *array.shape[::-1]])
    dims = "".join(f"{{0, {n}, {step}}}, " for n, step in zip(array.shape[::-1], steps, strict=False))
    data = f'mmap(0, {array.nbytes}, PROT_READ | PROT_WRITE, MAP_SHARED, open("{name}", O_RDWR), 0)'
    array.tofile(name)
    return f"&(loopwright_buffer){{{data}, LOOPWRIGHT_{kind}, {array.ndim}, {{{dims}}}}}"


def declared(kind, text):
    """The names of the inputs or the parameters, in the order in which the library takes them."""
    return re.findall(rf"^{kind} `?(.*?)`?:", text, re.MULTILINE)


@pytest.mark.parametrize("name", CASES)
def test_against_the_interpreter(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = Case(CASES[name])
    file, flags = case.serialize(tmp_path), case.bind(SIZE, tmp_path)
    want = case.in_loopwright(tmp_path, file, "--interpret", *flags)
    call("compile", file, *flags, "--target", "aarch64", "--threads", 2, "-o", ".")

    inputs = {it.name(): np.load(f"input{index}.npy") for index, (it, _, _) in enumerate(case.inputs)}
    text = call("emit", file, "--as", "lw")
    arguments = [
        *(c_buffer(f"in{index}", inputs[name]) for index, name in enumerate(declared("input", text))),
        *(json.dumps(case.params[name]) for name in declared("param", text)),
        *(c_buffer(f"out{index}", np.zeros_like(array)) for index, array in enumerate(want)),
    ]
    program = f"""#include <fcntl.h>
        #include <stdbool.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include "case.h"
        int main(void) {{ return lw_case({", ".join(arguments)}) && puts(loopwright_last_error()); }}"""
    link = "aarch64-linux-gnu-gcc -static -x c - -L. -lcase -lpthread -lm"
    subprocess.run(link.split(), input=program, text=True, check=True)
    subprocess.run(["qemu-aarch64", "-cpu", "cortex-a53", "a.out"], check=True, timeout=300)
    got = [np.fromfile(f"out{index}", it.dtype).reshape(it.shape) for index, it in enumerate(want)]
    case.compare(got, want, "on AArch64")
