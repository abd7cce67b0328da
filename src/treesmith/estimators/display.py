"""The public ways to see a model: as text, as rules, as a picture and as a page."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn.exceptions import NotFittedError

from treesmith.tree.model import Model
from treesmith.views.text import TextOptions, tree_lines

Names = Mapping[Any, Any] | Iterable[Any] | None


class Displayable:
    """Gives an estimator `print_tree` and its display in a notebook."""

    model_: Model

    def print_tree(
        self,
        max_depth: int | None = None,
        features_names: Names = None,
        show_delta: bool = True,
        show_metric: bool = True,
        show_repartition: bool = True,
        show_metadata: bool = False,
        digits: int | None = None,
        metric_name: str | None = None,
        *,
        show_missing: bool | None = None,
        max_cat: int | None = 12,
        tree_index: int = 0,
    ) -> None:
        """Print a line per node, numbered 1 at the root and 2k and 2k + 1 below node k.

        Parameters
        ----------
        max_depth : int, optional
            The deepest nodes to print; the root's depth is 0.
        features_names : list or dict, optional
            Names to show: one per column, or for some columns by index or name.
        show_delta, show_metric, show_repartition : bool
            Whether to print each split's delta, each node's metric, and its weight in each class.
        show_metadata : bool
            Whether to add each node's rows and total weight.
        digits : int, optional
            Decimals of the figures; by default, four significant digits. Thresholds are never rounded.
        metric_name : str, optional
            By default, the name of the model's metric.
        show_missing : bool, optional
            Whether to add "or missing" to the side that missing values take. By default it is left out for
            the columns whose missing values always follow the larger child.
        max_cat : int or None
            The most categories to list on a line; None lists all.
        tree_index : int
            Which tree of a forest.
        """
        model = _as_shown(self, features_names, metric_name, tree_index)
        _check_counts(0, max_depth=max_depth)
        _check_counts(1, max_cat=max_cat)
        options = TextOptions(
            max_depth, show_delta, show_metric, show_repartition, show_metadata, digits, show_missing, max_cat
        )
        for line in tree_lines(model, tree_index, options):
            print(line)


def _as_shown(estimator: Any, names: Names, metric_name: str | None, tree_index: int) -> Model:
    """An estimator's model under the names that the user wants to see."""
    if not hasattr(estimator, "model_"):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet: call fit first.")
    model: Model = estimator.model_
    if not isinstance(tree_index, Integral) or not 0 <= tree_index < len(model.trees):
        raise ValueError(
            f"tree_index is {tree_index!r}, but the trees are numbered 0 to {len(model.trees) - 1}."
        )
    if metric_name is not None:
        model = replace(model, metric_name=metric_name)
    return model if names is None else _renamed(model, names)


def _renamed(model: Model, names: Mapping[Any, Any] | Iterable[Any]) -> Model:
    schema = model.schema
    if isinstance(names, Mapping):
        chosen = {schema.position(feature): name for feature, name in names.items()}
    else:
        chosen = dict(enumerate([names] if isinstance(names, str) else names))
        if len(chosen) != len(schema.columns):
            raise ValueError(f"Got {len(chosen)} feature names for a model of {len(schema.columns)} columns.")
    columns = (
        replace(column, name=str(chosen.get(j, schema.label(j)))) for j, column in enumerate(schema.columns)
    )
    return replace(model, schema=replace(schema, columns=tuple(columns)))


def _check_counts(least: int, **counts: Any) -> None:
    for name, count in counts.items():
        if count is not None and (not isinstance(count, Integral) or int(count) < least):
            raise ValueError(f"{name} must be None or a whole number of at least {least}, not {count!r}.")
