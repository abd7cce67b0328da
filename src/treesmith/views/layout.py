"""Where a picture's nodes stand from left to right."""

from collections.abc import Sequence


def spread(parents: Sequence[int], widths: Sequence[float], gap: float) -> list[float]:
    """The centre of each node, with subtrees as close as their outlines allow and the left edge at 0.

    Nodes come in reading order, and `parents` holds positions in that order. A parent is midway between its
    children, and nodes of one depth are at least `gap` apart.
    """
    children: list[list[int]] = [[] for _ in parents]
    for node in range(1, len(parents)):
        children[parents[node]].append(node)
    # A subtree's left and right edge at each depth, measured from the centre of its root.
    outlines: dict[int, list[tuple[float, float]]] = {}
    centres = [0.0] * len(parents)  # at first, from the parent's centre
    for node in reversed(range(len(parents))):
        outlines[node] = [(-widths[node] / 2, widths[node] / 2)]
        if not children[node]:
            continue
        first, second = (outlines.pop(child) for child in children[node])
        half = (max(a[1] - b[0] for a, b in zip(first, second, strict=False)) + gap) / 2
        centres[children[node][0]], centres[children[node][1]] = -half, half
        for depth in range(max(len(first), len(second))):
            left = first[depth][0] - half if depth < len(first) else second[depth][0] + half
            right = second[depth][1] + half if depth < len(second) else first[depth][1] - half
            outlines[node].append((left, right))
    centres[0] = -min(left for left, _ in outlines[0])
    for node in range(1, len(parents)):
        centres[node] += centres[parents[node]]
    return centres
