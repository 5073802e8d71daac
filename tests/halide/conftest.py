import subprocess

import halide as hl
import pytest
from harness import ROOT


@pytest.fixture(scope="session")
def plugin():
    built = subprocess.run([ROOT / "scripts/build-plugin"], check=True, stdout=subprocess.PIPE, text=True)
    path = built.stdout.splitlines()[-1]
    hl.load_plugin(path)
    return path
