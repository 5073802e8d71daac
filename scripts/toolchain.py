"""Installs conda-forge's LLVM and libtorch into one prefix. Needs neither root nor conda."""

import argparse
import asyncio
from pathlib import Path

from rattler import VirtualPackage, install, solve

# The versions that inkwell and tch bind; see Cargo.toml.
PACKAGES = ["llvmdev 22.1.*", "libtorch ==2.13.0 cpu_generic*"]


async def install_toolchain(prefix: Path, downloads: Path) -> None:
    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, cache_dir=downloads, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where to install")
    parser.add_argument("downloads", type=Path, help="where to keep the packages")
    args = parser.parse_args()
    asyncio.run(install_toolchain(args.prefix, args.downloads))
