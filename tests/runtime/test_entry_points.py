from typing import Annotated, Any, NamedTuple

import numpy as np
import pytest

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import ArrayOf, Floats, RecordOf

POINT = np.dtype([("x", np.float64), ("seen", np.int64)])


class Samples(NamedTuple):
    values: Annotated[np.ndarray, ArrayOf(np.float64, np.float32, ndim=2, has_strides=True)]
    row: int


@entry_point
def describe(
    samples: Samples, negates: bool, point: Annotated[Any, RecordOf(POINT)]
) -> tuple[float, bool, int]:
    point.seen += 1
    last = samples.values[samples.row, -1] + point.x
    return -last if negates else last, last > 0, samples.values.itemsize


@entry_point
def first(values: Floats) -> float:
    return values[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_each_kind_of_argument_and_result_crosses_over(dtype):
    values, points = np.arange(24, dtype=dtype).reshape(4, 6).T[::-2], np.array([(9, 0), (0.5, 0)], POINT)
    assert describe(Samples(values, np.int32(1)), np.True_, points[1]) == (-21.5, True, values.itemsize)
    assert points["seen"].tolist() == [0, 1]


def test_the_build_lists_a_variant_for_each_dtype():
    assert list(describe.variants()) == [(np.float64,), (np.float32,)]


@pytest.mark.parametrize(
    "values", [np.ones(3, int), np.ones((3, 1)), np.ones(4)[::2], np.ones(3, ">f8"), [1.0]]
)
def test_an_array_that_would_be_misread_is_refused(values):
    with pytest.raises(TypeError, match="values must be a C-contiguous 1-D array of float64"):
        first(values)
