"""One tree under edit, with its rows and its history. The by-hand methods and the builder both use it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from treesmith.editing.alternatives import Alternative, ranked
from treesmith.editing.answers import reindexed
from treesmith.editing.changes import collapsed, with_answer, with_new_action, with_split
from treesmith.editing.cuts import Cuts, Stump, ranked_table, runs_compiled
from treesmith.editing.from_nodes import at_node, is_open, read_nodes
from treesmith.editing.nodes import Node
from treesmith.editing.regrowth import chosen_leaves, grow_at_best_prices, grow_from_leaves, without_features
from treesmith.editing.session import EditSession
from treesmith.fitting.record import Fitted
from treesmith.fitting.tree import fit_tree
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.tree.edit import below
from treesmith.tree.model import Model
from treesmith.tree.shape import depths, index_of, numbers, sum_up
from treesmith.tree.splits import split_at
from treesmith.tree.tree import Tree
from treesmith.tree.wording import node_number_text

MAX_HISTORY = 1000
MAX_THREADS = 4  # each has its own copy of a node's sorted columns


class Step(NamedTuple):
    """All that an edit can change."""

    fitted: Fitted
    locked: frozenset[int] = frozenset()  # node numbers
    excluded: frozenset[int] = frozenset()  # the features that no search may use
    label: str = ""  # the edit that led here


@dataclass
class _Searches:
    """What has been worked out for one tree. Only the node that was last asked about is kept."""

    tree: Tree
    session: EditSession  # at the tree's prices
    number: int = 0
    cuts: Cuts | None = None
    best: dict[int, Stump | None] = field(default_factory=dict)  # by feature


class Editor:
    """Nodes go by their numbers. Every edit refits the tree, and one that raises changes nothing."""

    def __init__(self, model: Model, session: EditSession) -> None:
        self.session = session
        self.done = [Step(Fitted(model, False, ""))]
        self.undone: list[Step] = []
        self._last_searches: _Searches | None = None

    @property
    def step(self) -> Step:
        return self.done[-1]

    @property
    def fitted(self) -> Fitted:
        return self.step.fitted

    @property
    def model(self) -> Model:
        return self.fitted.model

    @property
    def tree(self) -> Tree:
        return self.model.trees[0]

    def refit(self) -> None:
        self._record("refit", fitted=self.session.refit(self.model))

    def split(self, number: int, split: Node) -> None:
        """Put a split at a node, and keep what is below it. The rows choose a cut that is left open."""
        self._require_unlocked(number)
        fitted = self.with_split(number, split)
        self._record(f"split node {node_number_text(int(number))}", fitted=fitted)

    def with_split(self, number: int, split: Node) -> Fitted:
        """What `split` would give."""
        model, open_splits = with_split(self.model, number, split)
        return (self._searches.session if open_splits else self.session).complete(model, open_splits)

    def collapse(self, number: int) -> None:
        index = index_of(self.tree, number)
        if self.tree.left[index] < 0:
            raise ValueError(f"Node {node_number_text(number)} is a leaf already.")
        inside = np.flatnonzero(below(self.tree, index)).tolist()
        self._require_unlocked(number, *map(numbers(self.tree).__getitem__, inside))
        fitted = self.session.refit(collapsed(self.model, [number]))
        self._record(f"collapse node {node_number_text(number)}", fitted=fitted)

    def set_answer(self, number: int, answer: Any, is_new: bool = False) -> None:
        """Fix a leaf's answer or, with None, leave it to the rows."""
        self._require_unlocked(number)
        model = with_new_action(self.model, answer) if is_new else self.model
        fitted = self.session.refit(with_answer(model, number, answer))
        self._record(f"set the answer of node {node_number_text(number)}", fitted=fitted)

    def grow(self, leaves: list[int] | None, levels: int | None, size: Mapping[str, Any]) -> None:
        """Grow on from these leaves. `size` holds the limits on the whole tree."""
        chosen, session = chosen_leaves(self.model, leaves), self._searches.session
        self._record(
            "grow", fitted=grow_from_leaves(self.model, chosen, session, levels, size, self.step.excluded)
        )

    def regrow(self, number: int, levels: int, search: str, time_limit: float) -> None:
        """Grow a branch anew, so many levels deep. Locked nodes, fixed leaves and their ancestors stay."""
        tree, index, locked = self.tree, index_of(self.tree, number), self.step.locked
        stays = tree.is_fixed | np.array([node in locked for node in numbers(tree)])
        is_free = sum_up(tree.left, stays) == 0
        is_free &= below(tree, index) | (np.arange(tree.n_nodes) == index)
        if not is_free.any():
            raise ValueError(f"All of node {node_number_text(number)} is locked or has a fixed answer.")
        free = {node for node, flag in zip(numbers(tree), is_free, strict=True) if flag}
        model = collapsed(self.model, list(free))
        leaves = [leaf for leaf, node in enumerate(numbers(model.trees[0])) if node in free]
        config = replace(self.session.config, search=search, time_limit=time_limit / len(leaves))
        depth = int(depths(tree)[index]) + levels
        fitted = grow_at_best_prices(model, leaves, self._sized_session, config, depth, self.step.excluded)
        self._record(f"grow node {node_number_text(number)}", fitted=fitted)

    def lock(self, number: int, is_locked: bool = True) -> None:
        """A locked node keeps its split, or stays a leaf, and no edit above it may remove it."""
        index_of(self.tree, number)
        locked = self.step.locked | {number} if is_locked else self.step.locked - {number}
        self._record(f"{'lock' if is_locked else 'unlock'} node {node_number_text(number)}", locked=locked)

    def exclude(self, features: Iterable[int]) -> None:
        """Leave these features, and no others, out of searches. The splits that use them stay."""
        self._record("change the columns left out", excluded=frozenset(features))

    def undo(self) -> None:
        if len(self.done) == 1:
            raise ValueError("There is nothing to undo.")
        self.undone.append(self.done.pop())

    def redo(self) -> None:
        if not self.undone:
            raise ValueError("There is nothing to redo.")
        self.done.append(self.undone.pop())

    def forget_history(self) -> None:
        self.done, self.undone = [self.step], []

    def cuts(self, number: int) -> Cuts:
        """The search of a node's rows."""
        searches, index = self._searches, index_of(self.tree, number)
        if searches.cuts is None or searches.number != number:
            with at_node(int(number)):
                searches.cuts = searches.session.cuts_in_budget_at(self.model, index)
            searches.number, searches.best = number, {}
        return searches.cuts

    def best_splits(self, number: int, features: list[int]) -> list[Stump]:
        """The best split of each of these features that has one."""
        cuts, best = self.cuts(number), self._searches.best
        if wanted := [feature for feature in features if feature not in best]:
            with self._threads() as threads:
                found = cuts.of_features(self._table, wanted, threads)
            best |= dict.fromkeys(wanted) | {stump.tree.feature.item(0): stump for stump in found}
        return [stump for feature in features if (stump := best[feature]) is not None]

    def alternatives(self, number: int) -> list[Alternative]:
        """The node's own split and the best of each column that is not excluded, the best first."""
        schema, index = self.model.schema, index_of(self.tree, number)
        best = self.best_splits(
            number, [j for j in range(len(schema.columns)) if j not in self.step.excluded]
        )
        is_split = self.tree.left[index] >= 0
        return ranked(
            schema, best, self.cuts(number).of_split(split_at(self.tree, index)) if is_split else None
        )

    def trial(self, number: int, split: Node) -> Alternative:
        """What a split would do at a node, without making it."""
        cuts, schema = self.cuts(number), self.model.schema
        written = read_nodes(split, schema, number, self.tree.scores.shape[1]).tree
        if not is_open(split):
            return Alternative(schema, cuts.of_split(split_at(written, 0)))
        with at_node(number):
            return Alternative(schema, cuts.learn(split, reindexed(written, schema, cuts.problem.schema), 0))

    def automatic(self, n_leaves: int, excluded: frozenset[int]) -> Model:
        """The tree that `fit` grows with at most so many leaves. It reads nothing that an edit changes."""
        config = self.session.config
        config = replace(
            config,
            max_depth=None if n_leaves > 1 else 0,
            max_leaf_nodes=max(n_leaves, 2),
            ccp_alpha=0.0,
            search="refine" if config.search == "optimal" else config.search,
            verbose=False,
        )
        return fit_tree(without_features(self.session.problem, excluded), config).model

    @property
    def _searches(self) -> _Searches:
        if self._last_searches is None or self._last_searches.tree is not self.tree:
            self._last_searches = _Searches(self.tree, self._sized_session.at_prices_of(self.model))
        return self._last_searches

    @cached_property
    def _sized_session(self) -> EditSession:
        return self.session.with_leaf_size()

    @cached_property
    def _table(self) -> RankedTable:
        session = self._searches.session
        with self._threads() as threads:
            return ranked_table(session.problem, session.settings, threads)

    def _threads(self) -> ThreadPool:
        """A metric with a part that runs as Python may keep state, so it gets one thread."""
        is_shared = runs_compiled(self._searches.session.compiled)
        n_threads = min(thread_count(self.session.config.n_jobs), MAX_THREADS)
        return ThreadPool(n_threads if is_shared else 1)

    def _require_unlocked(self, *nodes: int) -> None:
        if locked := self.step.locked.intersection(nodes):
            raise ValueError(f"Node {node_number_text(min(locked))} is locked; unlock it first.")

    def _record(self, label: str, **changes: Any) -> None:
        self.done = [*self.done[-MAX_HISTORY:], self.step._replace(label=label, **changes)]
        self.undone = []
