import os
import shutil

import pytest

TOOLS = ["qemu-x86_64", "qemu-aarch64", "aarch64-linux-gnu-gcc"]


@pytest.fixture(autouse=True, scope="session")
def emulators():
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{', '.join(missing)} must be installed")
