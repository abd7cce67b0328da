"""Send a Dask DataFrame to the code for it, without importing Dask for anything else."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "map_partitions") and X.ndim == 2


def lazy_on_dask(method: Method) -> Method:
    """Let an estimator's method that answers row by row give a lazy result for a Dask DataFrame."""

    @functools.wraps(method)
    def routed(self: Any, X: Any, *arguments: Any, **named: Any) -> Any:
        if not is_dask_frame(X):
            return method(self, X, *arguments, **named)
        from treesmith.distributed.predictions import predict_lazily

        return predict_lazily(self, method.__name__, X, *arguments, **named)

    return cast(Method, routed)
