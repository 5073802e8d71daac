"""The everyday examples give what OpenCV, onnxruntime and numpy do, on small data."""

from pathlib import Path

import numpy as np
import pytest
from comparison.everyday import arguments, check
from comparison.operations import operations


@pytest.mark.parametrize("operation", list(operations(threads=1, shrink=8)), ids=lambda it: it.name)
def test_the_searched_schedule_gives_the_result_of_the_libraries(desk, operation):
    desk.call("run", *arguments(operation, Path()), "--output", "out.npy")
    check(operation, np.load("out.npy"))
