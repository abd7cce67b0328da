"""Feed each column to the scan in the way that suits it."""

from treesmith.growing.ordered import search_ordered
from treesmith.growing.scan import clear_cut
from treesmith.growing.state import FLAG_BITS, FOUND, LEVELS, SORTED, Growth, Scratch, Search
from treesmith.growing.tally import cells_per_code, clear_tally, tally
from treesmith.machine import call


def search_columns(growth: Growth, search: Search, scratch: Scratch, first: int, stop: int) -> None:
    """Find the best cut of each of these drawn features."""
    node, columns = growth.nodes[search.goal[0].node], growth.columns
    for place in range(first, stop):
        feature, cut = search.features[place], search.cuts[place]
        clear_cut(cut)
        tallied = columns.feed[feature] != SORTED
        if tallied:
            entries = scratch.listed[: tally(growth, search, scratch, feature)]
        else:
            entries = growth.entries[growth.entries_of[feature], node.start : node.stop]
        if columns.feed[feature] == LEVELS:
            call(growth.searches.levels, (growth, search, scratch, place, len(entries)))
        else:
            search_ordered(growth, search, scratch, tallied, entries, growth.limits.monotone[feature], cut)
            if tallied and cut.found == FOUND:
                cut.index = (entries[cut.index] >> FLAG_BITS) // cells_per_code(growth, search)
        if tallied:
            clear_tally(search, scratch, entries)
