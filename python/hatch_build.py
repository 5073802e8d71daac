"""Builds the native parts of the wheel, and lays them out as `scripts/install` would in a prefix."""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CMAKE_PACKAGE = "autoscheduler/halide-plugin/LoopwrightConfig.cmake"
CARGO = """variables=$(scripts/env) && eval "$variables" &&
cargo build --release --locked --package loopwright --package loopwright-python &&
cargo build --release --locked --package loopwright-train"""


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # The tests name a folder that they have built already.
        if not (folder := os.environ.get("LOOPWRIGHT_BUILT")):
            self.run(CARGO)
            folder = os.environ.get("CARGO_TARGET_DIR", "target") + "/release"
        parts = {
            root / folder / "libloopwright_python.so": "_native.abi3.so",
            root / folder / "loopwright": "bin/loopwright",
            root / folder / "loopwright-train": "bin/loopwright-train",
            Path(self.run("scripts/build-plugin")): "lib/libautoschedule_loopwright.so",
            root / CMAKE_PACKAGE: "lib/cmake/Loopwright/LoopwrightConfig.cmake",
        }
        if version == "editable":
            for source, name in parts.items():
                (link := root / "python/loopwright" / name).parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(source)
        else:
            build_data["force_include"] = {
                str(source): f"loopwright/{name}" for source, name in parts.items()
            }
        glibc = platform.libc_ver()[1].replace(".", "_")
        build_data |= {"pure_python": False, "tag": f"cp311-abi3-manylinux_{glibc}_{platform.machine()}"}

    def run(self, command: str) -> str:
        # The scripts make environments of their own, which pip's isolation of this one would hide.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(
            ["bash", "-c", command], cwd=self.root, env=variables, text=True
        ).strip()
