"""Seeded random models that use everything a tree can hold, and rows that probe their edges."""

import numpy as np
import pandas as pd

from treesmith.data.schema import Column, Schema
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.model import Model
from treesmith.tree.splits import AxisCut, CategorySet, ObliqueCut
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, OBLIQUE, Tree

COLUMNS = (
    Column('P&L <"net">'),
    Column("$a$"),
    Column(7),
    Column("select"),  # holds whole numbers, so that a category split without a category list can test it
    Column("back\\slash 'é'", "boolean"),
    Column("signed on", "date"),
    Column("seen at", "date", time_zone="Europe/Paris"),
    Column("name", "category", ("", "007", "100%", "<b>&", "C:\\", "O'Hara", "o'hara", 'say "hi"', "東京")),
    Column("size.code", "category", (-3, 1, 2, 10)),
)
CLASSES = (
    np.array([0, 1]),
    np.array([False, True]),
    np.array(["O'Hara", "P&L <b>"], dtype=object),
    np.array(["a\\b", "mid", "é"], dtype=object),
    np.array([-1, 2, 5, 30]),
)
WHOLE_NUMBERS = "select"
DAY = 86_400e6


def random_model(
    seed, *, forest=None, classifier=None, depth=5, kinds=(AXIS, CATEGORY, OBLIQUE), columns=COLUMNS
):
    """A model drawn from `seed`. `forest` and `classifier` are drawn too, unless given."""
    rng = np.random.default_rng(seed)
    drawn = rng.random(4)
    forest = drawn[0] < 0.5 if forest is None else forest
    classifier = drawn[1] < 0.6 if classifier is None else classifier
    own_scores = drawn[2] < 0.5
    classes = CLASSES[rng.integers(len(CLASSES))] if classifier else None
    score_names = ("e-mail", "O'Hara's call") if own_scores and not classifier and drawn[3] < 0.5 else ()
    schema = Schema(tuple(columns), classes, target="outcome")
    n_scores = (len(classes) if classifier else len(score_names) or 1) if own_scores else None
    n_trees = rng.integers(2, 7) if forest else 1
    trees = tuple(random_tree(rng, schema, depth, kinds, n_scores) for _ in range(n_trees))
    if classifier and not forest and drawn[3] < 0.5:  # some leaves give a class that their scores do not
        chosen = rng.integers(-1, len(classes), trees[0].n_nodes)
        trees = (trees[0].with_decision(np.where(trees[0].left < 0, chosen, -1)),)
    return Model(schema, trees, is_forest=bool(forest), metric_name="profit", score_names=score_names)


def random_tree(rng, schema, depth=5, kinds=(AXIS, CATEGORY, OBLIQUE), n_scores=None):
    """A tree at most `depth` deep. Its scores are its shares unless `n_scores` is given."""
    depths, left, splits = [0], [], []
    for node_depth in depths:  # the list grows as nodes split
        if node_depth < depth and rng.random() < (1 if node_depth == 0 else 0.75):
            left.append(len(depths))
            depths += [node_depth + 1] * 2
            splits.append(_random_split(rng, schema, kinds))
        else:
            left.append(-1)
            splits.append(None)
    statistics = _random_statistics(rng, np.array(left), schema, n_scores)
    return Tree.of(structure_from_splits(left, splits), **statistics)


def _random_split(rng, schema, kinds):
    columns = schema.columns
    ordered = [j for j, column in enumerate(columns) if column.kind != "category"]
    numbers = [j for j in ordered if columns[j].kind != "date"]
    levelled = [j for j, column in enumerate(columns) if column.categories or column.name == WHOLE_NUMBERS]
    possible = {AXIS: bool(ordered), CATEGORY: bool(levelled), OBLIQUE: len(numbers) > 1}
    kind = rng.choice([kind for kind in (AXIS, *kinds) if kind in kinds and possible[kind]])
    missing_left = bool(rng.random() < 0.5)
    if kind == OBLIQUE:
        terms = rng.choice(numbers, rng.integers(2, min(len(numbers), 3) + 1), replace=False)
        weights = rng.choice([1, -1, 0.5, -0.1, 0.3, rng.normal()], len(terms))
        return ObliqueCut(tuple(terms), tuple(weights), round(rng.normal(), 1))
    if kind == CATEGORY:
        feature = rng.choice(levelled)
        n_levels = len(columns[feature].categories) or 5
        terms = np.sort(rng.choice(n_levels, rng.integers(1, n_levels + 1), replace=False))
        return CategorySet(feature, tuple(terms), missing_left)
    feature = rng.choice(ordered)
    if rng.random() < 0.1:
        return AxisCut(feature, ALL_VALUES)
    return AxisCut(feature, _random_threshold(rng, columns[feature]), missing_left)


def _random_threshold(rng, column):
    if column.kind == "boolean":
        return rng.choice([0.0, 0.5])
    if column.kind == "date":
        return DAY * rng.integers(19_700, 19_900) + rng.choice([0, DAY / 2, rng.integers(DAY)])
    if column.name == WHOLE_NUMBERS:
        return rng.integers(-2, 10) / 2
    return rng.choice([0.1, round(rng.normal(), 1), rng.normal(), rng.normal() * 1e-9])


def _random_statistics(rng, left, schema, n_scores):
    """Statistics that add up from the leaves. Few rows a leaf and coarse scores make ties common."""
    n_nodes = len(left)
    n_rows = rng.integers(1, 7, n_nodes).astype(float)
    if schema.classes is None:
        totals = rng.normal(size=(n_nodes, 1)) * n_rows[:, None]
    else:
        totals = rng.multinomial(n_rows.astype(int), np.ones(len(schema.classes)) / len(schema.classes)) * 1.0
    for node in np.flatnonzero(left >= 0)[::-1]:
        children = slice(left[node], left[node] + 2)
        n_rows[node], totals[node] = n_rows[children].sum(), totals[children].sum(axis=0)
    shares = totals / n_rows[:, None]
    delta = np.where(left >= 0, rng.random(n_nodes), 0.0)
    return {
        "n_rows": n_rows,
        "weight": n_rows.copy(),
        "metric": rng.normal(size=n_nodes),
        "delta": delta,
        "gain": delta * n_rows,
        "shares": shares,
    } | ({} if n_scores is None else {"scores": rng.integers(-3, 4, (n_nodes, n_scores)) / 10})


def random_rows(model, n_rows=300, seed=0):
    """A pandas table with values on and beside the thresholds, missing values and unseen categories."""
    rng = np.random.default_rng(seed)
    table = {}
    for feature, column in enumerate(model.schema.columns):
        cuts = np.concatenate([tree.threshold[tree.feature == feature] for tree in model.trees])
        values = _random_values(rng, column, cuts[cuts != ALL_VALUES], n_rows)
        table[feature if column.name is None else column.name] = values.mask(rng.random(n_rows) < 0.1)
    return pd.DataFrame(table)


def _random_values(rng, column, cuts, n_rows):
    if column.kind == "boolean":
        return pd.Series(rng.random(n_rows) < 0.5, dtype="boolean")
    if column.kind == "category":
        is_text = isinstance(column.categories[0], str)
        levels = [*column.categories, "never seen" if is_text else 99]
        return pd.Series([levels[k] for k in rng.integers(len(levels), size=n_rows)], dtype="category")
    if column.kind == "date":
        cuts = cuts[cuts != 0]
        pool = np.concatenate([cuts, cuts + 1, cuts - 1, DAY * rng.integers(19_690, 19_910, 20)])
        dates = pd.Series(rng.choice(pool, n_rows).astype(np.int64).astype("datetime64[us]"))
        return dates.dt.tz_localize("UTC").dt.tz_convert(column.time_zone) if column.time_zone else dates
    if column.name == WHOLE_NUMBERS:
        return pd.Series(rng.integers(-1, 7, n_rows), dtype=float)
    cuts = cuts[cuts != 0]  # the neighbours of 0 are subnormal, which some databases refuse to multiply
    # One-decimal values make oblique sums land on their thresholds, or within rounding of them.
    others = np.concatenate([rng.normal(size=10), rng.normal(size=20).round(1), [0.0]])
    pool = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), others])
    return pd.Series(rng.choice(pool, n_rows))
