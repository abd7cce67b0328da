"""Trees packed for tiles: their nodes, and whichever crowns save the most work."""

import numpy as np

from treesmith.runtime.structs import Longs, Struct
from treesmith.tree.shape import sum_down
from treesmith.tree.tiles.crowns import Crowns, pack_crowns, plan_crowns, work_saved
from treesmith.tree.tiles.nodes import Nodes, pack_nodes
from treesmith.tree.tree import Structure


class Forest(Struct):
    """One or more trees."""

    nodes: Nodes
    crowns: Crowns
    has_crowns: bool  # whether they are worth using
    heights: Longs  # the most steps from each tree's root to a leaf
    heights_below_crown: Longs


def pack_forest(structure: Structure, roots: np.ndarray) -> Forest | None:
    """None if the trees do not suit tiles."""
    if (nodes := pack_nodes(structure, roots)) is None:
        return None
    plans = [plan_crowns(structure, nodes, is_ranking=False)]
    if len(roots) > 1:  # ranking a value pays only if several trees share the rank
        plans.append(plan_crowns(structure, nodes, is_ranking=True))
    savings = [work_saved(plan, structure, nodes) for plan in plans]
    plan = plans[np.argmax(savings)]
    is_walked = np.ones(structure.n_nodes)
    heights = np.maximum.reduceat(sum_down(structure.left, is_walked), roots)
    is_walked[plan.nodes[plan.is_split]] = 0
    heights_below_crown = np.maximum.reduceat(sum_down(structure.left, is_walked), roots)
    return Forest(
        nodes=nodes,
        crowns=pack_crowns(plan, structure, nodes),
        has_crowns=max(savings) > 0,
        heights=heights.astype(np.int64),
        heights_below_crown=heights_below_crown.astype(np.int64),
    )
