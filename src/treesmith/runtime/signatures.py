"""A kernel whose annotations (see `structs.py`) fix its types, so that it can be compiled before any call."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, get_args, get_type_hints

import numpy as np

from treesmith.runtime.jit import Kernel
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.sources import source_digest
from treesmith.runtime.structs import Block

Variant = tuple[np.dtype, ...]  # the dtype of each array that allows several


class TypedKernel(Kernel):
    """It returns nothing, a number or a tuple of numbers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.name = f"{function.__module__}.{function.__name__}"
        self.source_digest = source_digest(function.__module__)  # now, in case the files change later

    @cached_property
    def arguments(self) -> Block:
        annotations = get_type_hints(self.function, include_extras=True)
        del annotations["return"]
        return Block(self.name, annotations)

    @cached_property
    def results(self) -> Block:
        returned = get_type_hints(self.function)["return"]
        kinds = () if returned is type(None) else get_args(returned) or (returned,)
        return Block(f"{self.name}.results", {f"item {i}": kind for i, kind in enumerate(kinds)})

    def variants(self) -> Iterator[Variant]:
        return itertools.product(*self.arguments.choices)
