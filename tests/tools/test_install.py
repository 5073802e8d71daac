"""An archive, which `scripts/install` fills, installs an executable that needs nothing else of ours."""

import json
import shutil
import subprocess
from pathlib import Path

from running import ROOT


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def test_an_archive_installs_and_tunes(tmp_path):
    archive, prefix = output(ROOT / "scripts/package", "archive folder"), tmp_path / "my prefix"
    output("tar", "xf", archive)
    unpacked = Path(Path(archive).name.removesuffix(".tar.gz"))
    executable = output(unpacked / "scripts/install", prefix)
    shutil.rmtree(unpacked)

    libraries = [line.split(" => ")[1] for line in output("ldd", executable).splitlines() if " => " in line]
    assert all(path.startswith((str(prefix), "/lib", "/usr/lib")) for path in libraries), libraries
    tuned = output(executable, "autotune", "p.lw", "--budget", "0s", "--json", env={"TMPDIR": tmp_path})
    assert json.loads(tuned)["trials"] == 2
    output("bash", "-n", prefix / "share/bash-completion/completions/loopwright")
    shutil.rmtree(prefix)
