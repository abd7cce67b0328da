"""The public ways to walk and change a fitted tree."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

from sklearn.base import clone

from treesmith.editing.alternatives import ALTERNATIVE_COLUMNS
from treesmith.editing.budget import require_budget, with_collapsed_in_budget, with_released_in_budget
from treesmith.editing.changes import collapsed, with_answer, with_new_action, with_split
from treesmith.editing.editor import Editor
from treesmith.editing.nodes import Node
from treesmith.editing.session import open_session, require_no_open_splits
from treesmith.editing.to_nodes import node_of
from treesmith.estimators.base import TreeEstimator
from treesmith.estimators.positional import refusing_misplaced_weights
from treesmith.fitting.arguments import Arguments
from treesmith.runtime.extras import require
from treesmith.tree.model import Model
from treesmith.tree.shape import index_of

_SIZE_LIMITS = ("max_depth", "max_leaf_nodes", "ccp_alpha")


class Editable(TreeEstimator):
    """Nodes go by the numbers that `print_tree` shows. Every edit returns a new model and leaves this one."""

    def get_node(self, number: int = 1) -> Node:
        """A node and all below it, as `Split`, `CategorySplit`, `ObliqueSplit` and `Leaf` objects."""
        return node_of(self._fitted_model(), number)

    def collapse(self, nodes: int | Iterable[int]) -> Self:
        """A new model in which this node, or each of these, is a leaf. A budget of flags still holds."""
        model = self._fitted_model()
        directions = self._config().monotone_directions(model.schema)
        return self._as(with_collapsed_in_budget(model, collapsed(model, _listed(nodes)), directions))

    def set_answer(self, leaf: int, answer: Any, *, new_action: bool = False) -> Self:
        """A new model in which a leaf gives this class, action or number, also after `refit` and `grow`.

        The probabilities that its rows gave it stay. An answer of None leaves it to the next `refit`,
        except that a flag which breaks the budget goes at once. With `new_action`, a classifier's answer may
        be one that it does not have yet, such as "review".
        """
        model = self._fitted_model()
        if new_action and answer is not None:
            model = with_new_action(model, answer)
            self._config().monotone_directions(model.schema)  # which refuses actions
        model = with_answer(model, leaf, answer)
        tree = self._fitted_model().trees[0]
        if answer is None and tree.is_fixed[index_of(tree, leaf)]:
            model = with_released_in_budget(model, leaf, self._config().monotone_directions(model.schema))
        return self._as(model)

    @refusing_misplaced_weights
    def replace_split(
        self,
        node: int,
        split: Node,
        X: Any = None,
        y: Any = None,
        metric_data: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """A new model with this split at a node, which may be a leaf.

        What was below the node stays, except on a side for which `split` has `left=` or `right=`, and a new
        cut of the same column leaves missing values on their side. With data, the tree is refitted, and
        `split` may leave its cut open. Without, the leaves answer as before, but until `refit` they have no
        counts or metric values, and their probabilities are the node's.
        """
        if X is None and y is None:
            model, open_splits = with_split(self._fitted_model(), node, split)
            require_no_open_splits(open_splits)
            require_budget(model, node)
            return self._as(model)
        edited, editor = self._open(Arguments(X, y, metric_data, sample_weight), {})
        editor.split(node, split)
        return edited._keep(editor.fitted)

    @refusing_misplaced_weights
    def refit(
        self, X: Any, y: Any = None, metric_data: Any = None, sample_weight: Any = None, **parameters: Any
    ) -> Self:
        """A new model with the same splits, and the counts, metric values and answers of these rows.

        Fixed answers stay, and so do those of leaves that no row reaches. `parameters` change the
        estimator's, such as `metric`.
        """
        edited, editor = self._open(Arguments(X, y, metric_data, sample_weight), parameters)
        editor.refit()
        return edited._keep(editor.fitted)

    @refusing_misplaced_weights
    def grow(
        self,
        X: Any,
        y: Any = None,
        metric_data: Any = None,
        sample_weight: Any = None,
        *,
        leaves: int | Iterable[int] | None = None,
        levels: int | None = None,
        **parameters: Any,
    ) -> Self:
        """A new model, grown on from some leaves and then refitted. The splits that it has stay.

        Parameters
        ----------
        X, y, metric_data, sample_weight
            As for `fit`: the rows of the whole tree.
        leaves : int or list, optional
            By default, all whose answer is not fixed.
        levels : int, optional
            The most levels to add. By default 1, unless `parameters` limit the size.
        **parameters
            Change the estimator's, such as `metric` or `min_samples_leaf`. `max_depth`, `max_leaf_nodes`
            and `ccp_alpha` count for the whole tree, and apply only if they are given here.
        """
        size = {name: value for name, value in parameters.items() if name in _SIZE_LIMITS}
        if size.get("ccp_alpha") == "cv":
            raise ValueError(
                "ccp_alpha='cv' is for fit; give grow a number, such as a fitted tree's ccp_alpha_."
            )
        if levels is not None and not (isinstance(levels, Integral) and levels >= 1):
            raise ValueError(f"levels must be a whole number of at least 1; got {levels!r}.")
        edited, editor = self._open(Arguments(X, y, metric_data, sample_weight), parameters)
        editor.grow(None if leaves is None else _listed(leaves), levels or (None if size else 1), size)
        return edited._keep(editor.fitted)

    @refusing_misplaced_weights
    def alternative_splits(
        self,
        node: int,
        X: Any,
        y: Any = None,
        metric_data: Any = None,
        sample_weight: Any = None,
        **parameters: Any,
    ) -> Any:
        """A pandas DataFrame of each column's best split at a node, and of the current one, best first.

        Its `split` column holds objects for `replace_split`. A column with very many categories ranks
        lower than its delta says, as it does in `fit`, because much of that delta is chance.
        """
        _, editor = self._open(Arguments(X, y, metric_data, sample_weight), parameters)
        rows = [alternative.row for alternative in editor.alternatives(node)]
        return require("pandas", "pandas").DataFrame(rows, columns=ALTERNATIVE_COLUMNS)

    def _open(self, given: Arguments, parameters: dict[str, Any]) -> tuple[Self, Editor]:
        """An unfitted estimator with these parameters changed, and an editor of the model on these rows."""
        edited = clone(self).set_params(**parameters)
        return edited, Editor(*open_session(self._fitted_model(), given, edited._metric(), edited._config()))

    def _as(self, model: Model) -> Self:
        """This estimator, with its other fitted attributes, as another model."""
        edited = clone(self)
        vars(edited).update(vars(self) | vars(edited), model_=model)
        return edited


def _listed(numbers: Any) -> list[int]:
    return list(numbers) if isinstance(numbers, Iterable) and not isinstance(numbers, str) else [numbers]
