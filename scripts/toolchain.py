"""Installs packages from conda-forge into one prefix. Needs neither root nor conda."""

import argparse
import asyncio
import os
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def install_packages(packages: list[str], prefix: Path, downloads: Path) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, cache_dir=downloads, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where to install")
    parser.add_argument("downloads", type=Path, help="where to keep the packages")
    parser.add_argument("packages", nargs="+", help="each a name and its versions")
    args = parser.parse_args()
    asyncio.run(install_packages(args.packages, args.prefix, args.downloads))
    # rattler's threads outlive the work, and one that wakes while Python shuts down aborts the process.
    os._exit(0)
