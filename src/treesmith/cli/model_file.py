"""Open a model without scikit-learn, whose import takes longer than most commands."""

from treesmith.formats.model_files import read_model
from treesmith.tree.model import Model


def open_model(path: str) -> Model:
    model = read_model(path)
    if not model.schema.has_names and "metric_columns" in model.settings:
        # Features without names are numbered among the metric's columns, which the estimator restores.
        from treesmith.estimators.restore import as_estimator

        return as_estimator(model).model_
    return model


def check_tree(model: Model, index: int) -> None:
    if not 0 <= index < len(model.trees):
        raise ValueError(f"--tree is {index}, but the trees are numbered 0 to {len(model.trees) - 1}.")
