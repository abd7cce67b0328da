"""Stand-ins for tables with names: pandas' Series, DataFrame and groups, and a `NamedTable`.

Each holds traced arrays, and its methods call the NumPy rules. A method or an argument that is not here
sends the metric to Python, where it receives the real thing.
"""

from . import functions  # noqa: F401
