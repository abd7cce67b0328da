"""What each NumPy, SciPy, `math` and built-in function does to traced values, in one table by name."""

from treesmith.compiler.rules import counting, elements, indexing, products, python, reductions, shapes  # noqa: F401
from treesmith.compiler.rules.registry import ALWAYS, RULES

__all__ = ["ALWAYS", "RULES"]
