"""The public ways to see a model: as text, as rules, as a picture and as a page."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from sklearn import get_config
from sklearn.exceptions import NotFittedError

from treesmith.data.schema import Schema
from treesmith.runtime.console import print_text
from treesmith.runtime.extras import require
from treesmith.runtime.files import FilePath, replacing
from treesmith.tree.model import Model
from treesmith.views.cards import CardOptions
from treesmith.views.page import notebook_page, tree_page
from treesmith.views.rules import rule_columns
from treesmith.views.text import TextOptions, tree_lines

Names = Mapping[Any, Any] | Iterable[Any] | None

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".html")


class Displayable:
    """Holds an estimator's model, and gives it `print_tree` and its display in a notebook."""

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
        show_answer: bool | None = None,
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
            Decimals of the statistics; by default, four significant digits. Thresholds are never rounded.
        metric_name : str, optional
            By default, the name of the model's metric.
        show_missing : bool, optional
            Whether to add "or missing" to the side that missing values take. By default it is left out for
            the columns whose missing values always follow the larger child.
        show_answer : bool, optional
            Whether to name each leaf's class. By default it is left out where it is the largest count.
        max_cat : int or None
            The most categories to list on a line; None lists all.
        tree_index : int
            Which tree of a forest.
        """
        model = _as_shown(self, features_names, metric_name, tree_index)
        _check_counts(0, max_depth=max_depth)
        _check_counts(1, max_cat=max_cat)
        options = TextOptions(
            max_depth,
            show_delta,
            show_metric,
            show_repartition,
            show_metadata,
            digits,
            show_missing,
            max_cat,
            show_answer,
        )
        for line in tree_lines(model, tree_index, options):
            print_text(line)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if self._shows_page():
            return {"text/plain": repr(self), "text/html": notebook_page(self.model_)}
        return super()._repr_mimebundle_(**kwargs)  # type: ignore[misc]

    @property
    def _repr_html_(self) -> Any:
        """A property, as in scikit-learn, so that it is absent when displays are set to plain text."""
        if self._shows_page():
            return lambda: notebook_page(self.model_)
        return super()._repr_html_  # type: ignore[misc]

    def _fitted_model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.model_

    def _shows_page(self) -> bool:
        return hasattr(self, "model_") and get_config()["display"] == "diagram"


def visualize_tree(
    tree: Displayable,
    feature_names: Names = None,
    max_cat: int | None = None,
    max_oblique: int | None = None,
    save_path: FilePath | None = None,
    dpi: float = 200,
    figsize: tuple[float, float] | None = None,
    show_gini: bool = True,
    show_n_samples: bool = True,
    show_node_value: bool = True,
    *,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    metric_name: str | None = None,
    tree_index: int = 0,
) -> Any:
    """Draw a fitted tree, or one tree of a forest, as a picture or as an interactive page.

    Parameters
    ----------
    tree : estimator
        A fitted or loaded tree or forest.
    feature_names : list or dict, optional
        Names to show: one per column, or for some columns by index or name.
    max_cat, max_oblique : int, optional
        The most categories, and terms of an oblique sum, to list; by default 4, or 3 on a page.
    save_path : path, optional
        Ends in .png, .svg, .pdf or .jpg for a picture, or in .html for a page. Without it the picture is
        shown, in the notebook or in a window.
    dpi : float
        Dots per inch of a saved PNG or JPEG.
    figsize : (width, height), optional
        In inches; the drawing is scaled to fit. By default the figure is as large as the drawing.
    show_gini, show_n_samples, show_node_value : bool
        Whether to show each node's metric (whichever it is), its rows, and its class mix or value.
    max_depth, max_leaves : int, optional
        Where to cut the tree off; the nodes with the most rows are kept. With neither, a picture shows a
        tree of up to 16 leaves whole and cuts a larger one down to 12; a page holds 10,000.
    metric_name : str, optional
        By default, the name of the model's metric.
    tree_index : int
        Which tree of a forest.

    Returns
    -------
    matplotlib.figure.Figure, or None for a page.
    """
    model = _as_shown(tree, feature_names, metric_name, tree_index)
    _check_counts(0, max_depth=max_depth)
    _check_counts(1, max_cat=max_cat, max_oblique=max_oblique, max_leaves=max_leaves)
    _check_size(dpi, figsize)
    options = CardOptions(
        max_cat, max_oblique, show_gini, show_n_samples, show_node_value, max_depth, max_leaves
    )
    suffix = None if save_path is None else Path(save_path).suffix.lower()
    if suffix not in (None, *_SUFFIXES):
        raise ValueError(
            f"Cannot tell what to write to {save_path}: end it in one of {', '.join(_SUFFIXES)}."
        )
    if save_path is not None and suffix == ".html":
        with replacing(save_path) as temporary:
            temporary.write_text(tree_page(model, tree_index, options), encoding="utf-8")
        return None
    require("matplotlib", "plot")
    from treesmith.views import canvas, picture

    figure = picture.draw_tree(model, tree_index, options, figsize, save_path is None and canvas.has_window())
    if save_path is None:
        canvas.show(figure)
    else:
        with replacing(save_path) as temporary:
            canvas.write(figure, temporary, dpi)
    return figure


def to_rules(model: Displayable) -> Any:
    """A pandas DataFrame with a row per leaf: its number, rule, rows, answer and metric.

    `leaf` is the number in `print_tree`, pictures and SQL, and `apply_index` is what `apply` returns.
    A classifier's table adds each class's probability, and a forest's starts with the tree's index. Every row
    of data satisfies the rule of its own leaf and of no other in that tree.
    """
    columns = rule_columns(fitted_model(model))
    return require("pandas", "pandas").DataFrame(columns)


def fitted_model(estimator: object) -> Model:
    if not isinstance(estimator, Displayable):
        raise TypeError(f"Expected a fitted treesmith tree or forest, but got a {type(estimator).__name__}.")
    return estimator._fitted_model()


def check_tree_index(model: Model, tree_index: int) -> None:
    if not isinstance(tree_index, Integral) or not 0 <= tree_index < len(model.trees):
        raise ValueError(
            f"tree_index is {tree_index!r}, but the trees are numbered 0 to {len(model.trees) - 1}."
        )


def names_by_position(schema: Schema, names: Names) -> dict[int, str]:
    """The names that a user gives to all the columns in a list, or to some in a dict."""
    if names is None or isinstance(names, Mapping):
        return {schema.position(feature): str(name) for feature, name in (names or {}).items()}
    listed = [names] if isinstance(names, str) else list(names)
    if len(listed) == len(schema.input_names):
        listed = [listed[position] for position in schema.feature_positions]
    if len(listed) != len(schema.columns):
        raise ValueError(f"Got {len(listed)} feature names for a model of {len(schema.columns)} columns.")
    return dict(enumerate(map(str, listed)))


def _as_shown(estimator: object, names: Names, metric_name: str | None, tree_index: int) -> Model:
    """An estimator's model under the names that the user wants to see."""
    model = fitted_model(estimator)
    check_tree_index(model, tree_index)
    if metric_name is not None:
        model = replace(model, metric_name=metric_name)
    if names is None:
        return model
    schema, chosen = model.schema, names_by_position(model.schema, names)
    columns = (
        replace(column, name=chosen.get(j, str(schema.label(j)))) for j, column in enumerate(schema.columns)
    )
    return replace(model, schema=replace(schema, columns=tuple(columns)))


def _check_counts(least: int, **counts: Any) -> None:
    for name, count in counts.items():
        if count is not None and (not isinstance(count, Integral) or int(count) < least):
            raise ValueError(f"{name} must be None or a whole number of at least {least}, not {count!r}.")


def _check_size(dpi: Any, figsize: Any) -> None:
    def is_positive(number: Any) -> bool:
        return isinstance(number, Real) and 0 < float(number) < float("inf")

    if not is_positive(dpi):
        raise ValueError(f"dpi must be a positive number, not {dpi!r}.")
    is_pair = isinstance(figsize, tuple | list) and len(figsize) == 2
    if figsize is not None and not (is_pair and all(map(is_positive, figsize))):
        raise ValueError(f"figsize must be a positive width and height in inches, not {figsize!r}.")
