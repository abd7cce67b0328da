from typing import NamedTuple

import numpy as np
import pytest

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import Floats, Struct


class Range(NamedTuple):
    start: int
    stop: int


class Window(Struct):
    scale: float
    span: Range
    values: Floats


@entry_point
def total(window: Window) -> float:
    result = 0.0
    for value in window.values[window.span.start : window.span.stop]:
        result += window.scale * value
    return result


def test_a_kernel_reads_the_fields_before_within_and_after_a_named_tuple():
    assert total(Window(scale=0.5, span=Range(2, 5), values=np.arange(9.0))) == 4.5


def test_an_array_that_a_kernel_would_misread_is_refused():
    with pytest.raises(TypeError, match="values must be a C-contiguous"):
        Window(scale=1.0, span=Range(0, 1), values=np.arange(9.0)[::2])
