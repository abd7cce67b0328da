"""Optional libraries, imported when a feature first needs them."""

from importlib import import_module
from types import ModuleType


def require(module_name: str, extra: str) -> ModuleType:
    """Import a module of an optional library, or say how to install the library."""
    library = module_name.partition(".")[0]
    try:
        import_module(library)
    except ModuleNotFoundError as error:
        if error.name != library:  # it is installed but broken, and its own message says more
            raise
        raise ModuleNotFoundError(
            f"This needs {library} (treesmith's {extra!r} extra). Install it with: pip install {library}",
            name=library,
        ) from None
    return import_module(module_name)
