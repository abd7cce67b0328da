from treesmith.compiler.program import ALARM  # noqa: F401  # OLD
