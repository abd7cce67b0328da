"""What each NumPy, SciPy, `math` and built-in function does to traced values.

To add one, write it under `@rule("name")` in the module for its family; `tracer.TraceRule` lists the options.
It takes the tracer and then the real function's arguments, and raises `Untraceable` for what it cannot do.
A function of single elements needs only a line in `elements.CELL_RULES`, or in `ir.operations` if the other
operations cannot express it. A reduction over the rows ends in a statistic, as `reductions.sum_line` does.
"""

from . import (  # noqa: F401
    complex_numbers,
    counting,
    elements,
    indexing,
    joining,
    order,
    primitives,
    products,
    python,
    quantiles,
    reductions,
    running,
    shapes,
)
