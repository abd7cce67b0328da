"""Decision trees and forests that optimise your own metric, at compiled speed."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `treesmith --help` does not wait for Numba and scikit-learn.
_HOMES = {
    "CustomDecisionTreeClassifier": "estimators.trees",
    "CustomDecisionTreeRegressor": "estimators.trees",
    "CustomRandomForestClassifier": "estimators.forests",
    "CustomRandomForestRegressor": "estimators.forests",
    "load_tree": "estimators.storage",
    "export_tree": "estimators.storage",
    "save": "estimators.storage",
    "load": "estimators.storage",
    "to_sql": "estimators.exports",
    "to_python": "estimators.exports",
    "to_onnx": "estimators.exports",
    "to_shap": "estimators.exports",
    "onnx_inputs": "estimators.exports",
    "shap_inputs": "estimators.exports",
    "visualize_tree": "estimators.display",
    "build_tree": "estimators.building",
    "Builder": "builder.widget",
    "Leaf": "editing.nodes",
    "Split": "editing.nodes",
    "CategorySplit": "editing.nodes",
    "ObliqueSplit": "editing.nodes",
    "MetricNotCompiledWarning": "compiler.compiled",
    "to_rules": "estimators.display",
}

__all__ = [name for name in _HOMES if name != "Builder"]  # `import *` must work without its extra


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'treesmith' has no attribute {name!r}")
    try:
        home = import_module(f"treesmith.{_HOMES[name]}")
    except AttributeError as error:  # Python would take it to mean that `name` is absent, and hide it
        raise ImportError(f"treesmith.{name} failed to load: {error}") from error
    return getattr(home, name)


def __dir__() -> list[str]:
    return __all__
