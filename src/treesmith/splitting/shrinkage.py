"""How much of a cut of many categories will hold on new rows. Without this, noise would beat real signal.

The categories' effects are taken to be drawn around a common centre (a random-effects model). Each observed
mean is shrunk towards that centre, the more so the fewer rows it has, and a cut is worth what it gains at the
shrunken means. `groups` has a GROUP record for each category of the node.
"""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, uint32
from treesmith.runtime.structs import Bits
from treesmith.splitting.records import Groups

MIN_SHRINKAGE = 1e-3
MOSTLY_NOISE = 0.25  # a cut with a smaller factor than this
MAX_SMALL_NODE_ROWS = 40
MIN_PRIOR_ROWS = 0.01
MAX_PRIOR_NODES = 10.0  # a prior that outweighs the node so many times leaves next to no effect
PRIOR_BISECTIONS = 7  # of its logarithm, which finds it to within a tenth
UNRELATED_PAIRS = 40  # imagined pairs of rows that share only a category; a few real pairs agree by chance
DOUBT = 1.0  # the standard errors that are taken off the variance of the effects, which noise shows too


@entry_point
def is_doubtful(shrinkage: float, n_rows: int, min_leaf_rows: int) -> bool:
    """Whether another feature should be drawn, lest a cut of noise win only for want of a rival.

    Not in a small node, or in a tree that grows down to single rows: there any cut may be noise, and a forest
    gains from their variety.
    """
    return shrinkage < MOSTLY_NOISE and n_rows > MAX_SMALL_NODE_ROWS and min_leaf_rows > 1


@entry_point
def fit_prior(groups: Groups) -> tuple[float, float]:
    """The centre of the groups' `deviation` per row, and the number of rows that it counts for in each group.

    That number is the variance within groups over the variance of their effects. The latter is the covariance
    of two rows of one group, to which a group of one row adds nothing, and one huge group no more than its
    reliability allows. Since reliabilities depend on the number, it is found by bisection.
    """
    n_rows = variance = centre = 0.0
    for group in groups:
        n_rows += group.rows
        variance += group.squares
    variance /= n_rows
    low, high = MIN_PRIOR_ROWS, MAX_PRIOR_NODES * max(n_rows, 1.0)
    for step in range(PRIOR_BISECTIONS):
        prior = np.sqrt(low * high)
        centre, between, within = _variances(groups, prior, variance)
        if step == 0 and between <= 0:  # as is usual in a small node, so it pays to look at the far end
            far_centre, far_between, _ = _variances(groups, high, variance)
            if far_between <= 0:
                return far_centre, high
        if between * prior > max(variance - between, within):
            high = prior
        else:
            low = prior
    return centre, np.sqrt(low * high)


@inline_kernel
def _variances(groups: np.ndarray, prior: float, variance: float) -> tuple[float, float, float]:
    """The centre, and the variances between and within groups. Pairs of rows are weighted by precision."""
    reliability = centre = pairs = members = products = within = chance = 0.0
    for group in groups:
        rows, deviation, precision = group.rows, group.deviation, 1 / (group.rows + prior)
        reliability += precision * rows
        centre += precision * deviation
        pairs += precision**2 * rows * (rows - 1)
        chance += precision**4 * rows * (rows - 1)
        members += precision**2 * deviation * (rows - 1)
        products += precision**2 * (deviation**2 - group.squares)
        within += precision**2 * (rows * group.squares - deviation**2)
    centre = centre / reliability if reliability else 0.0
    products += centre * (centre * pairs - 2 * members)  # now of the distances from the centre
    products -= DOUBT * variance * np.sqrt(2 * chance)
    return (
        centre,
        products / (pairs + UNRELATED_PAIRS * 2 / (2 + prior) ** 2),
        within / pairs if pairs else 0.0,
    )


@entry_point
def rate_cuts(groups: Groups, order: Bits, min_rows: int) -> int:
    """Set each group's `shrinkage`: the factor on the gain of the cut just before it in the order.

    The low halves of `order` are the groups' indices. Returns the rank of the group before which the shrunken
    means are best cut, or 0 if no cut leaves `min_rows` on both sides.
    """
    rows = weight = observed = shrunken = 0.0
    for group in groups:
        rows += group.rows
        weight += group.weight
        observed += group.sum
        shrunken += group.effect * group.weight
    left_rows = left_weight = left_observed = left_shrunken = most = 0.0
    best = 0
    for rank in range(len(order)):
        group, share = groups[uint32(order[rank])], left_weight / weight
        expected = (left_shrunken - share * shrunken) ** 2
        factor = expected / (left_observed - share * observed) ** 2
        group.shrinkage = min(factor, 1.0) if factor > MIN_SHRINKAGE else MIN_SHRINKAGE
        if min_rows <= left_rows <= rows - min_rows and expected > most * share * (1 - share):
            best, most = rank, expected / (share * (1 - share))
        left_rows += group.rows
        left_weight += group.weight
        left_observed += group.sum
        left_shrunken += group.effect * group.weight
    return best
