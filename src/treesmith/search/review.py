"""Put some of a grown tree's splits to the metric's own Python."""

import numpy as np

from treesmith.compiler.alarm import ALARM
from treesmith.compiler.compiled import CompiledMetric
from treesmith.splitting.state import SPLIT, Growth

MAX_REVIEWED_SPLITS = 8
MAX_REVIEWED_ROWS = 1000  # in a node that set off no alarm


def revised_metric(
    growth: Growth, compiled: CompiledMetric, weights: np.ndarray | None, is_thorough: bool = False
) -> CompiledMetric | None:
    """The metric with which to grow the tree again, or None if the tree stands.

    A split that reached an unchecked branch of the metric is always reviewed; if `is_thorough`, others too.
    """
    if compiled.program is None or not compiled.has_users_code:
        return None
    nodes = growth.nodes[: growth.n_nodes[0]]
    splits = np.flatnonzero(nodes["state"] == SPLIT)
    is_alarm = nodes["gain"][splits] >= ALARM
    if is_alarm.any() or not is_thorough:
        splits = splits[is_alarm]
    else:
        splits = splits[(nodes["stop"] - nodes["start"])[splits] <= MAX_REVIEWED_ROWS]
    if not len(splits):
        return None
    # Some from the top, and ever fewer further down. Depth and position do not vary with threads; numbers do.
    places = nodes["depth"][splits].astype(np.int64) << 32 | nodes["start"][splits]
    spread = np.geomspace(1, len(splits), MAX_REVIEWED_SPLITS).round().astype(int) - 1
    chosen = np.flatnonzero(np.isin(places, np.sort(places)[spread], kind="sort"))
    children = (nodes[[left, left + 1]] for left in nodes["left"][splits[chosen[places[chosen].argsort()]]])
    sides = [[growth.rows[child["start"] : child["stop"]] for child in pair] for pair in children]
    return compiled.revised(sides, weights, bool(is_alarm.any()))
