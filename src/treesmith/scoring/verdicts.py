"""Which leaves did not hold up: those that differ from training by more than chance explains."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy import stats

from treesmith.fitting.record import budget_of
from treesmith.objective.objective import NoScore
from treesmith.scoring.estimates import Columns
from treesmith.scoring.judged import JudgedRows
from treesmith.scoring.measures import NodeMeasure
from treesmith.tree.tree import Tree
from treesmith.tree.wording import printable

HELD, FAILED, TOO_FEW, UNKNOWN = "held", "failed", "too few rows", "unknown"
FALSE_DISCOVERY_RATE = 0.05
MIN_ROWS = 30  # in fewer, a mean's error is not to be trusted, and a leaf that passes has shown little
_ROUNDING = 1e-9  # the share of a figure by which two ways to compute it may differ

Test = tuple[np.ndarray, np.ndarray]  # by node: a p-value, and what to say if it is small


def verdicts(judged: JudgedRows, measures: list[NodeMeasure]) -> Columns:
    """Each leaf's `verdict` and `reason`, by node index. All the tests share one false discovery rate."""
    tree = judged.model.trees[0]
    is_leaf, tests = tree.left < 0, [*map(_against_training, measures), *_against_other_answers(judged)]
    tests += [_against_fixed_answer(tree, measure) for measure in measures if measure.score is not None]
    p_values = np.array([p for p, _ in tests]).reshape(len(tests), tree.n_nodes)
    is_tested = is_leaf & np.isfinite(p_values)
    is_failed = np.zeros_like(is_tested)
    is_failed[is_tested] = stats.false_discovery_control(p_values[is_tested]) <= FALSE_DISCOVERY_RATE
    verdict = np.select(
        [
            ~is_leaf,
            is_failed.any(axis=0),
            ~(judged.by_node.sizes >= MIN_ROWS),
            is_tested[: len(measures)].any(axis=0),
        ],
        ["", FAILED, TOO_FEW, HELD],
        UNKNOWN,
    )
    reason = np.full(tree.n_nodes, "", object)
    for node in np.flatnonzero(verdict == FAILED):
        reason[node] = "; ".join(tests[k][1][node] for k in np.flatnonzero(is_failed[:, node]))
    return {"verdict": verdict.astype(object), "reason": reason}


@np.errstate(all="ignore")
def _against_training(measure: NodeMeasure) -> Test:
    train, found = measure.train, measure.found
    change = found.value - train.value
    if measure.is_rate:
        p_values = _fisher(measure)
    else:
        # Without the training rows, their spread is taken to be that of these.
        trained = np.where(np.isnan(train.error), found.error * np.sqrt(found.size / train.size), train.error)
        # Rows that happen to lack a rare large value have too small a spread, so training's is a floor.
        error = np.hypot(trained, np.fmax(found.error, trained * np.sqrt(train.size / found.size)))
        p_values = 2 * stats.t.sf(np.abs(change) / error, found.size - 1)
        p_values[np.abs(change) <= _ROUNDING * np.abs(train.value)] = 1.0
        p_values[~(found.size >= MIN_ROWS)] = np.nan
    p_values[np.isfinite(p_values) & (measure.sign * change > 0)] = 1.0  # doing better is no failure
    words = [f"{measure.label} is {how} than in training" for how in ("lower", "higher")]
    return p_values, np.array(words, object)[(change > 0).astype(int)]


def _fisher(measure: NodeMeasure) -> np.ndarray:
    """Twice the smaller tail of Fisher's exact test, on the effective counts."""
    sides = (measure.found, measure.train)
    (hits, n_found), (trained, n_trained) = (np.round([side.value * side.size, side.size]) for side in sides)
    table = (n_found + n_trained, hits + trained, n_found)
    mirrored = (n_found + n_trained, n_found + n_trained - hits - trained, n_found)
    # Each tail is asked for as an upper one, which SciPy sums quickly.
    is_high = hits * n_trained > trained * n_found
    count, total, marked, drawn = np.where(is_high, [hits, *table], [n_found - hits, *mirrored])
    return np.minimum(2 * stats.hypergeom.sf(count - 1, total, marked, drawn), 1.0)


def _against_other_answers(judged: JudgedRows) -> Iterator[Test]:
    """Whether another answer does clearly better in a leaf. Under a budget, that is to be expected."""
    achieved, model = judged.achieved, judged.model
    if achieved is None or model.schema.answers is None or budget_of(model):
        return
    for label, constant in judged.constants():
        with suppress(NoScore), np.errstate(all="ignore"):
            lead = judged.by_node.mean(judged.rows.objective.row_values(constant).values - achieved.values)
            p_values = np.minimum(2 * stats.t.sf(lead.value / lead.error, lead.size - 1), 1.0)
            words = np.full(len(p_values), f"answering {printable(label)} does better", object)
            yield np.where(lead.size >= MIN_ROWS, p_values, np.nan), words


@np.errstate(all="ignore")
def _against_fixed_answer(tree: Tree, measure: NodeMeasure) -> Test:
    """Whether a number that was set by hand misses the figure of a regressor's rows.

    Any other leaf answers with its training figure, which `_against_training` tests.
    """
    train, found, answer = measure.train, measure.found, tree.scores[:, measure.score]
    miss = found.value - answer
    error = np.fmax(found.error, train.error * np.sqrt(train.size / found.size))
    p_values = 2 * stats.t.sf(np.abs(miss) / error, found.size - 1)
    is_inside = (found.low <= answer) & (answer <= found.high)
    p_values[is_inside | (np.abs(miss) <= _ROUNDING * np.abs(answer))] = 1.0
    words = np.array([f"a {how} answer does better" for how in ("lower", "higher")], object)
    is_tested = tree.is_fixed & (found.size >= MIN_ROWS)
    return np.where(is_tested, p_values, np.nan), words[(miss > 0).astype(int)]
