import re
import subprocess
import sys
from pathlib import Path

import loopwright as lw

PACKAGE = Path(lw.__file__).parent
DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_only_the_trainer_needs_more_than_the_c_library():
    for part in (PACKAGE / "_native.abi3.so", PACKAGE / "bin/loopwright"):
        headers = subprocess.check_output(["readelf", "--dynamic", part], text=True)
        needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z_]+)", headers))
        assert "c" in needed and needed <= {"c", "m", "gcc_s", "ld", "dl", "pthread", "rt"}


def test_llvm_is_hidden_from_others_that_bring_their_own():
    exported = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", PACKAGE / "_native.abi3.so"], text=True
    )
    assert [line.split()[-1] for line in exported.splitlines()] == ["PyInit__native"]


def test_importing_takes_numpy_alone():
    code = (
        "import sys, numpy; before = set(sys.modules); import loopwright; print(*set(sys.modules) - before)"
    )
    loaded = {
        name.split(".")[0]
        for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert loaded - sys.stdlib_module_names <= {"loopwright", "numpy"} and "loopwright" in loaded


def test_train_names_its_extra():
    code = "import sys; sys.modules['torch'] = None; from loopwright.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "train", "t.jsonl"], capture_output=True, text=True)
    assert done.returncode == 1 and "loopwright[train]" in done.stderr


def test_the_cmake_package_finds_the_plug_in():
    location = re.search(r'LIST_DIR}/(.*)"', Path(lw.cmake_dir(), "LoopwrightConfig.cmake").read_text())[1]
    assert Path(lw.cmake_dir(), location).samefile(lw.plugin_path())


def test_the_examples_of_the_pools_run():
    scope = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "pools.md").read_text(), re.DOTALL)), scope)
    assert 1 < scope["scores"].trials_to_95.mean < 204


def test_the_manuals_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)
    code = "\n".join(block for block in blocks if "Client" not in block)
    scope = {}
    exec(code.replace("budget=30", "budget=1").replace("1536, 2560", "48, 64"), scope)
    assert scope["tuned"].seconds > 0 and scope["state"].done
