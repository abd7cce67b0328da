"""Draw the headline races."""

from matplotlib.figure import Figure


def draw(races, path):
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    for axes, (job, results) in zip(figure.subplots(1, len(races)), races.items(), strict=True):
        results = sorted(results, key=lambda result: -result.fit)
        colours = ["#1f6fb2" if result.library == "treesmith" else "#b9c0c8" for result in results]
        bars = axes.barh(
            [result.library for result in results], [result.fit for result in results], color=colours
        )
        axes.bar_label(bars, fmt="%.2f s", padding=4)
        axes.set_title(job, loc="left", fontsize=11)
        axes.set(xticks=[], xlim=(0, 1.25 * results[0].fit))
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(
        "Seconds to fit. Treesmith runs a Gini written in NumPy; the peers run their built-in one.",
        fontsize=10,
    )
    figure.savefig(path, dpi=130)
