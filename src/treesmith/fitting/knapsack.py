"""The knapsack problem: choose the items of most worth whose weights fit in some room."""

from collections.abc import Iterator

import numpy as np

GREEDY_SUFFICES = 0.99  # a knapsack filled in order is kept if it has this share of the upper bound
KNAPSACK_LEVELS = 4096  # of worth; the search keeps the lightest choice for each


def knapsack_choices(weights: np.ndarray, worth: np.ndarray, room: float) -> Iterator[np.ndarray]:
    """Masks of items that fit: first those taken in the order given, then a searched one if that lags."""
    taken, left = np.zeros(len(weights), bool), room
    for item, weight in enumerate(weights.tolist()):
        if weight <= left:
            taken[item] = True
            left -= weight
    yield taken
    most = np.interp(room, np.append(0, weights.cumsum()), np.append(0, worth.cumsum()))  # by parts of items
    if worth[taken].sum() < GREEDY_SUFFICES * most:
        yield _searched_knapsack(weights, worth, room, most / KNAPSACK_LEVELS)


def knapsack_frontier(
    weights: np.ndarray, worth: np.ndarray, room: float, grain: float
) -> tuple[np.ndarray, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """The weight and worth of each choice that no lighter one matches, ascending; and the steps to them.

    Items are added one at a time (Nemhauser and Ullmann's method).
    """
    total_weight, total_worth = np.zeros((2, 1))
    steps = []
    for weight, value in zip(weights.tolist(), worth.tolist(), strict=True):
        fits = np.flatnonzero(total_weight + weight <= room)
        sources = np.append(np.arange(len(total_weight)), fits)
        has_item = np.arange(len(sources)) >= len(total_weight)
        total_weight = total_weight[sources] + weight * has_item
        total_worth = total_worth[sources] + value * has_item
        order = np.lexsort((-total_worth, total_weight))
        levels = np.maximum.accumulate(total_worth[order] // grain)
        kept = order[np.append(True, levels[1:] > levels[:-1])]
        total_weight, total_worth = total_weight[kept], total_worth[kept]
        steps.append((sources[kept].astype(np.int32), has_item[kept]))
    return total_weight, total_worth, steps


def _searched_knapsack(weights: np.ndarray, worth: np.ndarray, room: float, grain: float) -> np.ndarray:
    _, total_worth, steps = knapsack_frontier(weights, worth, room, grain)
    taken, choice = np.zeros(len(weights), bool), len(total_worth) - 1
    for item in reversed(range(len(weights))):
        sources, has_item = steps[item]
        taken[item], choice = has_item[choice], sources[choice]
    return taken
