"""What pictures and pages say about a tree: which nodes they show, and a card for each."""

import heapq
import math
import re
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from treesmith.data.actions import class_of_answers
from treesmith.runtime.lazy import cached_property
from treesmith.tree.model import Model
from treesmith.tree.shape import sum_up
from treesmith.tree.splits import split_at
from treesmith.tree.tree import LEAF, Tree
from treesmith.tree.wording import ON_AN_EDGE, Wording, printable
from treesmith.views import colours
from treesmith.views.node_text import (
    amount_text,
    class_mix,
    is_counted,
    is_placeholder,
    known_decision,
    percent_text,
    rounded_text,
    score_labels,
    score_texts,
    sizes,
)
from treesmith.views.traversal import Visit, walk

_MAX_CLASSES_IN_A_BAR = 10
_MAX_CLASSES_IN_A_LEGEND = 30
_MAX_SCORES_ON_A_CARD = 10
_MIN_COLOURED_SHARE = 0.2  # a split is grey if even its commonest class has less of its rows


@dataclass(frozen=True)
class CardOptions:
    """The options of `visualize_tree` that pictures and pages share."""

    max_cat: int | None = None
    max_oblique: int | None = None
    show_metric: bool = True
    show_rows: bool = True
    show_value: bool = True
    max_depth: int | None = None
    max_leaves: int | None = None


class Segment(NamedTuple):
    """A coloured stretch of a card's bar, which runs from 0 to 1."""

    start: float
    end: float
    colour: str


class _Summary(NamedTuple):
    """How a card shows a node's prediction. The defaults are for a node that has none."""

    answer: str = ""
    colour: str = colours.NEUTRAL
    bar: tuple[Segment, ...] = ()
    bar_text: str = ""
    share_text: str = ""
    notes: tuple[str, ...] = ()


class Card(NamedTuple):
    """A node's texts, each empty if unknown or unwanted."""

    visit: Visit
    outcome: str  # of the parent's split
    takes_missing: bool
    question: str  # the column or sum that the node splits on
    answer: str
    colour: str
    share: float  # of the root's rows
    rows: str
    bar: tuple[Segment, ...]
    bar_text: str
    share_text: str  # a class and its share of the node
    is_against_majority: bool  # an end whose answer is a class, but not its commonest
    notes: list[str]
    n_leaves: int  # below the node, shown or not


class Deck:
    """The cards of a tree's largest nodes in reading order, and what a legend needs to explain them."""

    def __init__(self, model: Model, tree_index: int, options: CardOptions) -> None:
        self.model = model
        self.tree = model.trees[tree_index]
        self.options = options
        self.tree_index = tree_index
        self.wording = Wording(model.schema, options.max_cat, options.max_oblique, ON_AN_EDGE)
        self.by_metric = model.answers_by_metric
        self._metric_label = _short_name(printable(model.metric_name))
        self._class_of = [] if model.schema.classes is None else class_of_answers(model.schema).tolist()
        n_classes = self.tree.shares.shape[1]
        self._rarest_class = n_classes - 1 - int(self.tree.shares[0, ::-1].argmin())  # the last, if tied
        self._has_grey_classes = n_classes == 2 and max(self._class_of, default=0) < 0
        spare = count(0 if self._has_grey_classes else n_classes)
        self._answer_colours = [colours.class_colour(next(spare) if k < 0 else k) for k in self._class_of]
        self._sizes = sizes(self.tree)
        self._n_leaves = sum_up(self.tree.left, self.tree.kind == LEAF)
        opened = _largest_splits(self.tree, self._sizes, options)
        visits = list(walk(model.schema, self.tree, opened=opened))
        values = self.tree.scores[[visit.node for visit in visits], 0]
        values = values[np.isfinite(values)]
        self.value_range = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        self.cards = [self._card(visit) for visit in visits]

    def legend(self) -> tuple[str, list[tuple[str, str]]]:
        """What the colours stand for, and each colour with its label. One without a colour is a heading."""
        classes, target = self.model.schema.classes, self.model.schema.target
        if classes is None:
            low, high = self.value_range
            marks = dict.fromkeys((low, 0.0 if low < 0 < high else low / 2 + high / 2, high))
            is_mean = target is not None and not self.by_metric
            title = printable(target if is_mean else score_labels(self.model)[0])
            return title, [(colours.value_colour(v, low, high), rounded_text(v, grouped=True)) for v in marks]
        commonest = np.argsort(-self.tree.shares[0], kind="stable")[:_MAX_CLASSES_IN_A_LEGEND]
        keys = [(self.class_colour(k), printable(classes[k])) for k in sorted(commonest.tolist())]
        if len(classes) > len(keys):
            keys.append((colours.WHITE, f"… {len(classes) - len(keys)} more"))
        title, actions = "class" if target is None else printable(target), self.model.schema.actions
        others = [k for k, own in enumerate(self._class_of) if own < 0][:_MAX_CLASSES_IN_A_LEGEND]
        if actions is None or not others:
            return title, keys
        named = [(self._answer_colours[k], printable(actions[k])) for k in others]
        return "action", [*named, ("", title), *keys]

    def class_colour(self, position: int) -> str:
        """Two classes that are never answers are grey, which leaves colour to the actions."""
        if self._has_grey_classes:
            return colours.GREYS[position != self._rarest_class]
        return colours.class_colour(position)

    def remarks(self) -> list[str]:
        """Notes under the legend, on what the drawing alone does not tell."""
        remarks = []
        if len(self.cards) > 1 and not math.isnan(self.cards[0].share):
            remarks.append("edge width: share of rows")
        if self.options.show_metric and self._metric_label != printable(self.model.metric_name):
            remarks.append(f"{self._metric_label}: {self.model.metric_name}")
        if self.by_metric and self.model.schema.classes is not None and self.model.schema.actions is None:
            remarks.append("answers follow the metric, not the majority")
        if len(self.cards) < self.tree.n_nodes:
            remarks.append(f"showing {len(self.cards):,} of {self.tree.n_nodes:,} nodes")
        if self.model.is_forest:
            remarks.append(f"tree {self.tree_index} of a forest of {len(self.model.trees)}")
        return remarks

    def commonest_classes(self, node: int) -> list[int]:
        if is_placeholder(self.tree, node):
            return []
        shares = class_mix(self.tree, node)
        return [
            k for k in np.argsort(-shares, kind="stable")[:_MAX_CLASSES_IN_A_BAR].tolist() if shares[k] > 0
        ]

    def answer_scores(self, node: int) -> list[tuple[str, str]]:
        """What each of the best answers would cost or earn in a node, where the metric gives them scores."""
        if not self._class_of or not self.tree.has_own_scores or known_decision(self.tree, node) is None:
            return []
        word, sign = self._score_word
        scores = self.tree.scores[node]
        best = sorted(np.argsort(-scores, kind="stable")[:_MAX_SCORES_ON_A_CARD].tolist())
        return [
            (f"{word} of answering {self._answer_name(k)}", rounded_text(sign * scores.item(k), grouped=True))
            for k in best
        ]

    @cached_property
    def _score_word(self) -> tuple[str, int]:
        """What to call the scores, and their sign. They are costs if a node's metric is minus its best."""
        is_cost = np.isclose(self.tree.metric, -self.tree.scores.max(axis=1), atol=0) & (
            self.tree.metric != 0
        )
        return ("cost", -1) if is_cost.any() else ("score", 1)

    def _is_against_majority(self, node: int) -> bool:
        answer = known_decision(self.tree, node) if self._class_of else None
        if answer is None or self._class_of[answer] < 0:
            return False
        shares = class_mix(self.tree, node)
        return bool(shares[self._class_of[answer]] < shares.max())

    def _card(self, visit: Visit) -> Card:
        tree, node, branch, options = self.tree, visit.node, visit.branch, self.options
        describe = self._value if self.model.schema.classes is None else self._class_mix
        summary = describe(visit)
        if not options.show_value:
            summary = _Summary(summary.answer, summary.colour)
        notes = list(summary.notes)
        if options.show_metric and (metric := rounded_text(tree.metric.item(node), grouped=True)):
            notes.append(f"{self._metric_label} {metric}")
        rows = amount_text(tree.n_rows.item(node), grouped=True) if options.show_rows else ""
        return Card(
            visit=visit,
            outcome=branch.outcome(self.wording) if branch else "",
            takes_missing=branch is not None and branch.merged.missing,
            question="" if tree.kind[node] == LEAF else self.wording.name(split_at(tree, node).subject),
            answer=summary.answer,
            colour=summary.colour,
            share=min(float(self._sizes[node] / self._sizes[0]), 1.0) if self._sizes[0] > 0 else math.nan,
            rows=rows and rows + (" row" if rows == "1" else " rows"),
            bar=summary.bar,
            bar_text=summary.bar_text,
            share_text=summary.share_text,
            is_against_majority=visit.is_end and self._is_against_majority(node),
            notes=notes,
            n_leaves=int(self._n_leaves[node]),
        )

    def _class_mix(self, visit: Visit) -> _Summary:
        answer = known_decision(self.tree, visit.node)
        if answer is None:
            return _Summary()
        shares = class_mix(self.tree, visit.node)
        bar: list[Segment] = []
        commonest = self.commonest_classes(visit.node)
        for k in commonest if len(shares) > _MAX_CLASSES_IN_A_BAR else sorted(commonest):
            start = bar[-1].end if bar else 0.0
            bar.append(Segment(start, start + shares.item(k), self.class_colour(k)))
        colour = self._answer_colours[answer]
        if not visit.is_end and shares.max() < _MIN_COLOURED_SHARE:
            colour = colours.NEUTRAL
        name, own = self._answer_name(answer), self._class_of[answer]
        if own < 0 and not is_counted(self.tree, visit.node) and shares.min() == shares.max():
            return _Summary(name, colour)  # nothing is known of the classes
        # Of two classes, every card gives the share of the same one, so that cards can be compared.
        shown = self._rarest_class if len(shares) == 2 else own if own >= 0 else int(shares.argmax())
        share_text = f"{percent_text(shares.item(shown))} {self._class_name(shown)}"
        return _Summary(name, colour, tuple(bar), share_text=share_text)

    def _answer_name(self, answer: int) -> str:
        actions = self.model.schema.actions
        if actions is None or self._class_of[answer] >= 0:
            return self._class_name(self._class_of[answer])
        return printable(actions[answer]) if isinstance(actions[answer], str) else f"action {actions[answer]}"

    def _class_name(self, position: int) -> str:
        """A label that is only a number or a truth value says nothing without the target's name."""
        schema = self.model.schema
        assert schema.classes is not None
        label = schema.classes[position]
        if isinstance(label, str):
            return printable(label) or '""'
        return f"class {label}" if schema.target is None else f"{printable(schema.target)} = {label}"

    def _value(self, visit: Visit) -> _Summary:
        value, (low, high) = self.tree.scores.item(visit.node, 0), self.value_range
        texts = score_texts(self.model, self.tree, visit.node, grouped=True)
        if not texts or not math.isfinite(value):
            return _Summary()
        colour = colours.value_colour(value, low, high)
        if self.tree.scores.shape[1] > 1:
            lines = [f"{label}: {text}" for label, text in texts]
            if len(lines) > _MAX_SCORES_ON_A_CARD:
                lines[_MAX_SCORES_ON_A_CARD - 1 :] = [f"… {len(lines) - _MAX_SCORES_ON_A_CARD + 1} more"]
            return _Summary("\n".join(lines), colour, notes=() if visit.is_end else tuple(lines))
        start, end = sorted(colours.place_in_range(x, min(low, 0), max(high, 0)) for x in (0, value))
        bar_text = "" if visit.is_end else rounded_text(value, grouped=True)
        return _Summary(texts[0][1], colour, (Segment(start, end, colour),), bar_text)


def _short_name(name: str) -> str:
    """The initials of a long class name such as MeanSquaredError, which would widen every card."""
    is_long_class_name = 12 < len(name) < 50 and re.fullmatch("([A-Z][a-z]+){2,}", name)
    return re.sub("[a-z]", "", name) if is_long_class_name else name


def _largest_splits(tree: Tree, node_sizes: np.ndarray, options: CardOptions) -> set[int]:
    """The splits to open within the limits: the largest first or, where sizes are unknown, the highest."""
    opened: set[int] = set()
    priorities = -np.nan_to_num(node_sizes)
    waiting = [(0.0, 0, 0)]
    while waiting and len(opened) + 1 != options.max_leaves:
        _, depth, node = heapq.heappop(waiting)
        left = tree.left.item(node)
        if left >= 0 and depth != options.max_depth:
            opened.add(node)
            for child in (left, left + 1):
                heapq.heappush(waiting, (priorities.item(child), depth + 1, child))
    return opened
