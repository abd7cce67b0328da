"""Plain NumPy stand-ins for the functions of other libraries, which are traced in place of the real ones.

To add one, write it under `@stand_in("its.public.path")` in the file for its library, with the real
function's parameter names. Leave out the parameters that it does not handle, and guard the values that it
does not handle with `supports`: a metric that uses either runs as Python. `tests/compiler/libraries` compares
each stand-in with the real function.
"""

from . import (  # noqa: F401
    linear_algebra,
    numpy_joining,
    python_statistics,
    scipy_distributions,
    scipy_ranks,
    scipy_stats,
    scipy_tables,
    sklearn_labels,
    sklearn_models,
    sklearn_ranking,
    sklearn_scores,
)
