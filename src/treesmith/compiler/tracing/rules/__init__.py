"""What each NumPy, SciPy, `math` and built-in function does to traced values, in one table by name."""

from treesmith.compiler.tracing.rules import (  # noqa: F401 (importing a module registers its rules)
    counting,
    elements,
    indexing,
    products,
    python,
    reductions,
    shapes,
)
from treesmith.compiler.tracing.rules.registry import ALWAYS, RULES

__all__ = ["ALWAYS", "RULES"]
