"""What the front end shows of the selected node: its ranked splits, one column, and a split on trial."""

from contextlib import suppress

import numpy as np

from treesmith.builder.splits import best_rule, split_data
from treesmith.builder.state import Data, node_figures
from treesmith.builder.workbench import Workbench
from treesmith.data.targets import as_table
from treesmith.editing.alternatives import Alternative
from treesmith.editing.nodes import Node, Side
from treesmith.editing.profiles import ColumnProfile
from treesmith.scoring.effects import arms_of
from treesmith.tree.conditions import levels_of
from treesmith.tree.shape import index_of
from treesmith.tree.splits import AxisCut, SplitRule, split_at
from treesmith.tree.wording import category_text, printable


def alternative_data(alternative: Alternative) -> Data:
    name, condition, delta, rows_left, rows_right, is_current, _ = alternative.row
    split = split_data(alternative.schema, alternative.stump.rule)
    return {
        "feature": split.get("feature"),
        "name": name,
        "condition": condition,
        "gain": delta,
        "rowsLeft": rows_left,
        "rowsRight": rows_right,
        "current": is_current,
        "split": split,
    }


def preview_data(bench: Workbench, number: int, split: Node) -> Data:
    editor = bench.editor
    preview = alternative_data(editor.trial(number, split))
    model = editor.with_split(number, split).model
    by_node = node_figures(bench, model)[1]
    left, right = (by_node[index_of(model.trees[0], 2 * number + side)] for side in range(2))
    smaller = min(preview["rowsLeft"], preview["rowsRight"])
    least = editor.cuts(number).settings.min_leaf_rows
    note = None
    if smaller == 0:
        note = "All the training rows go to one side."
    elif smaller < least:
        note = f"One side has {smaller:,} rows, and a search would keep at least {least:,}."
    return preview | {"left": left, "right": right, "note": note}


def column_data(bench: Workbench, number: int, feature: int, missing: Side | None) -> Data:
    editor = bench.editor
    cuts, schema, index = editor.cuts(number), editor.model.schema, index_of(editor.tree, number)
    column, levels = schema.columns[feature], levels_of(schema.columns[feature])
    rules: list[SplitRule] = [split_at(editor.tree, index)] if editor.tree.feature[index] == feature else []
    if rules and missing is None:
        missing = "left" if rules[0].missing_left else "right"
    with suppress(ValueError):  # the limits may allow no cut
        rules.append(best_rule(editor, number, feature, missing))
    splits = [split_data(schema, rule) for rule in rules]
    if levels is None:
        profile = ColumnProfile(cuts, feature)
        edges = profile.edges()
        bins, n_bins = profile.bins(edges), max(len(edges) - 1, 0)
    else:
        bins, n_bins = np.nan_to_num(cuts.values(feature), nan=len(levels)).astype(np.intp), len(levels)
    name, outcome = _outcome(bench)
    rows = np.bincount(bins, minlength=n_bins + 1)  # the last bin has the missing values
    given = cuts.problem.sample_weight
    weights = np.ones(len(bins)) if given is None else given[cuts.rows]
    totals = np.bincount(bins, weights * outcome[cuts.rows], n_bins + 1)
    with np.errstate(invalid="ignore"):
        means = totals / np.bincount(bins, weights, n_bins + 1)
    data: Data = {
        "feature": feature,
        "kind": column.kind,
        "split": splits[0] if splits else None,
        "best": splits[-1] if splits else None,
        "missing": {"rows": rows[-1], "mean": means[-1]},
        "meanName": name,
    }
    if levels is not None:
        categories = [
            {"code": code, "name": category_text(level), "rows": count, "mean": mean}
            for code, (level, count, mean) in enumerate(zip(levels, rows, means, strict=False))
        ]
        return data | {"categories": categories}
    missing_left = missing == "left" if missing or not rules else rules[0].missing_left
    curve = profile.curve(missing_left, [rule.threshold for rule in rules if isinstance(rule, AxisCut)])
    return data | {
        "edges": edges,
        "rows": rows[:-1],
        "means": means[:-1],
        "cuts": {"threshold": curve.thresholds, "gain": curve.deltas, "rowsLeft": curve.rows_left},
    }


def _outcome(bench: Workbench) -> tuple[str, np.ndarray]:
    """What is averaged over each bar of a histogram, for each of the editor's rows; and its name."""
    problem, training = bench.editor.session.problem, bench.training
    judged, mean_name = training.judged(bench.editor.model), f"mean of {printable(training.target)}"
    if arms := arms_of(judged):
        return arms[0].label, arms[0].row_effects
    if problem.schema.classes is None:
        return mean_name, as_table(problem.y)[:, 0]
    if not judged.has_labels and training.target in training.columns:
        return mean_name, training.columns[training.target]
    shown = problem.n_classes - 1 if bench.positive is None else bench.positive
    label = judged.class_label(shown)
    return f"rate of {label}" if judged.has_labels else f"share for which {label} is best", problem.y == shown
