"""The report's section on stability, and on each column's importance."""

from collections.abc import Iterator

import numpy as np

from treesmith.scoring.figures import Figures
from treesmith.scoring.page.charts import bar
from treesmith.scoring.page.markup import (
    Content,
    breakable,
    decimals,
    flag,
    note,
    percent,
    table,
    tag,
)
from treesmith.scoring.stability import LARGE, MODERATE, Shift, is_shift
from treesmith.tree.wording import printable

MAX_LISTED_COLUMNS = 60
_HOW_TO_SUPPLY = "Give them as evaluate(..., training=(X, y)), or as --training FILE."


def stability_section(figures: Figures) -> list[Content]:
    return [_stability(figures), _columns(figures)]


def shift_sentence(figures: Figures, shift: Shift) -> Content:
    what = "the predictions" if figures.judged.model.is_forest else "the rows over the leaves"
    words = f"The spread of {what} has a PSI of {decimals(shift.psi)} against training: {shift.reading}."
    return flag(words) if is_shift(shift.reading) else words


def _stability(figures: Figures) -> Iterator[Content]:
    if figures.shift:
        yield tag("p", shift_sentence(figures, figures.shift))
    if figures.training is None:
        what = "each column" if figures.shift else "the model and of its columns"
        yield tag(
            "p",
            f"The stability of {what} cannot be shown, as a model holds no training rows. {_HOW_TO_SUPPLY}",
        )
    if figures.shift or figures.training:
        bins = (
            " A column's bins are its training deciles or commonest categories, and one for missing values."
        )
        yield note(
            f"By custom, a population stability index (PSI) below {MODERATE} is stable, and one "
            f"from {LARGE} is a large shift. “Within chance” means that samples this small often "
            "differ as much.",
            bins if figures.training else None,
        )


def _columns(figures: Figures) -> Iterator[Content]:
    """The columns that shifted, and then the most important, if there are too many to list."""
    (names, importance), shifts = figures.importances.values(), figures.column_shifts
    usage = figures.judged.model.input_schema.usage
    is_used = np.isin(np.arange(len(names)), usage.features if usage else [])
    is_moved = np.array([is_shift(it) for it in shifts["reading"]]) if shifts else np.zeros_like(is_used)
    order = np.lexsort((~is_used, -importance))
    order = order[is_used[order] | bool(shifts)]
    shown = order[np.sort(np.argsort(~is_moved[order], kind="stable")[:MAX_LISTED_COLUMNS])]
    cells: dict[str, list[Content]] = {"column": [breakable(printable(name)) for name in names[shown]]}
    if largest := importance.max():
        has_idle = (is_used & (importance == 0)).any()
        idle = " A split gains nothing if it changes no answer itself, even if later ones need it."
        yield note(
            "Importance is a column's share of the gain of all splits in training.",
            idle if has_idle else None,
        )
        cells["importance"] = [
            [percent(share) if used else "not used", bar(share / largest)]
            for share, used in zip(importance[shown], is_used[shown], strict=True)
        ]
    else:
        yield note("There are no importances, as no split has a gain that was measured in training.")
    if shifts:
        cells["PSI"] = list(map(decimals, shifts["psi"][shown]))
        cells["stability"] = [flag(it) if is_shift(it) else it for it in shifts["reading"][shown]]
        gaps = list(zip(shifts["missing_train"][shown], shifts["missing"][shown], strict=True))
        if np.any(gaps):
            cells["missing, training → here"] = [
                " → ".join(map(percent, it)) if any(it) else "" for it in gaps
            ]
    if len(cells) > 1:
        yield table(list(cells), map(list, zip(*cells.values(), strict=True)), "columns")
        if len(shown) < len(names):
            yield note(
                f"{len(shown):,} of {len(names):,} columns are listed; the model uses {is_used.sum():,}."
            )
