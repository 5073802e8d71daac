#!/usr/bin/env -S sh -c 'exec "$("$(dirname "$0")/python-env")/bin/python" "$0" "$@"'
"""`python -m loopwright.cluster`, from a checkout in which the package is not built."""

import runpy
from pathlib import Path

runpy.run_path(
    str(Path(__file__).resolve().parents[1] / "python/loopwright/cluster/_collection.py"), run_name="__main__"
)
