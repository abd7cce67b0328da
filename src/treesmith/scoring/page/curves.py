"""The report's sections on two classes and on experiments."""

import numpy as np

from treesmith.scoring.estimates import Columns
from treesmith.scoring.figures import Figures
from treesmith.scoring.page.charts import Axis, Series, chart, guide
from treesmith.scoring.page.markup import (
    Content,
    Html,
    count,
    decimals,
    estimate,
    note,
    percent,
    span,
    style_for,
    table,
    tag,
)
from treesmith.scoring.ranking import Ranking
from treesmith.tree.wording import printable

_APPROVAL_RATES = np.arange(1, 11) / 10
_MAX_CUT_OFFS = 20


def ranking_section(figures: Figures, positive: int) -> list[Content]:
    ranking, label = figures.ranking, figures.judged.class_label(positive)
    if ranking is None:
        return [
            note("AUC, KS, lift and calibration need rows of both classes, and a model with probabilities.")
        ]
    sides = [("these rows", "found", ranking)]
    if figures.training_ranking:
        sides.insert(0, ("training", "trained", figures.training_ranking))
    lines = [
        (
            name,
            estimate(side.auc, *(side.auc_interval or (np.nan, np.nan)), decimals),
            decimals(2 * side.auc - 1),
            decimals(side.ks),
        )
        for name, _, side in sides
    ]
    roc = [
        Series(name, style, it.roc["false_positive_rate"], it.roc["true_positive_rate"])
        for name, style, it in sides
    ]
    caption = "AUC is the area under the curve, and KS its greatest distance above or below the diagonal."
    return [
        note("Here “bad” means ", tag("b", label), ". Rows are ordered by the model's probability of that."),
        table(["", "AUC", "Gini (2 AUC − 1)", "KS"], lines, "ranking"),
        _block(
            chart(
                "ROC curve",
                Axis("good rows flagged"),
                Axis("bad rows flagged"),
                [guide("chance", [0, 1], [0, 1]), *roc],
                caption,
            ),
            _lift_chart(sides),
        ),
        _block(*_approval(figures, positive, ranking, sides)),
        _block(*_calibration(figures, ranking.calibration)),
        tag("div.whole", tag("h3", "Lift by tenths"), _lift_table(ranking.lift)),
    ]


def _block(*parts: Html) -> Html:
    return tag("div.beside", parts)


def _lift_chart(sides: list[tuple[str, str, Ranking]]) -> Html:
    series = [
        Series(name, style, it.lift["share"], it.lift["lift"], has_marks=True) for name, style, it in sides
    ]
    caption = "The bad rate of the riskiest rows, as a multiple of that of all rows."
    return chart(
        "Lift",
        Axis("riskiest share of rows"),
        Axis("lift", False),
        [guide("chance", [0, 1], [1, 1]), *series],
        caption,
    )


def _lift_table(lift: Columns) -> Html:
    lines = [
        (f"{share:.0%}", percent(captured), percent(rate), f"{times:.2f}")
        for share, captured, rate, times in zip(*lift.values(), strict=True)
    ]
    return table(["riskiest rows", "share of all bad rows", "bad rate", "lift"], lines, "lift")


def _approval(
    figures: Figures, positive: int, ranking: Ranking, sides: list[tuple[str, str, Ranking]]
) -> tuple[Html, Html]:
    curve, answers = ranking.approval, figures.answers
    series = [guide("approving all", [0, 1], [curve["bad_rate"][-1]] * 2)]
    for name, style, side in sides:
        series.append(
            Series(name, style, side.approval["approval_rate"], side.approval["bad_rate"], has_marks=True)
        )
    if answers and figures.judged.rows.schema.actions is None and answers["rows"][1 - positive]:
        share, rate = (answers[name][[1 - positive]] for name in ("share", "rate"))
        series.append(
            Series("the model's own answers", "chosen", share, rate, has_line=False, has_marks=True)
        )
    shown = np.arange(len(curve["threshold"]))
    if len(shown) > _MAX_CUT_OFFS:  # the nearest to each tenth that a cut-off can reach
        shown = np.unique(np.abs(curve["approval_rate"][:, None] - _APPROVAL_RATES).argmin(axis=0))
    lines = [[percent(column[k]) for column in curve.values()] for k in shown]
    caption = "The bad rate among the approved, if the safest rows are approved first."
    return (
        chart(
            "Approval rate against bad rate",
            Axis("approval rate"),
            Axis("bad rate of the approved"),
            series,
            caption,
        ),
        table(["probability up to", "approval rate", "bad rate"], lines, "cut-offs"),
    )


def _calibration(figures: Figures, bands: Columns) -> tuple[Html, Html]:
    ranges = bands["observed_low"], bands["observed_high"]
    top = max(bands["predicted"].max(), ranges[1].max())
    series = [
        guide("as predicted", [0, top], [0, top]),
        Series("these rows", "found", bands["predicted"], bands["observed"], False, True, ranges),
    ]
    caption = "Above the diagonal, the model understates the risk."
    if figures.has_class_weight:
        caption += " It was fitted with class_weight, so its probabilities are not meant to match."
    elif np.isnan(figures.judged.model.trees[0].n_rows[0]):
        caption += " Its probabilities were written by hand, or follow from its answers."
    lines = [
        (percent(predicted), count(rows), percent(observed), span(low, high, percent))
        for rows, predicted, observed, low, high in zip(*bands.values(), strict=True)
    ]
    return (
        chart("Calibration", Axis("predicted bad rate"), Axis("observed bad rate"), series, caption),
        table(["predicted", "rows", "observed", "95% interval"], lines, "calibration"),
    )


def experiment_section(figures: Figures, effects: Columns, qini: Columns) -> list[Content]:
    lines, charts = [], []
    for k, arm in enumerate(figures.arms):
        predicted = style_for(effects["effect_low"][k], effects["effect_high"][k])(effects["predicted"][k])
        found = (
            estimate(*(effects[name + end][k] for end in ("", "_low", "_high")))
            for name in ("effect", "qini")
        )
        lines.append([printable(arm.name), predicted, *found])
        is_own = qini["arm"] == arm.name
        series = [
            guide("at random", [0, 1], [0, effects["effect"][k]]),
            Series(
                "in the model's order", "found", qini["treated"][is_own], qini["gain"][is_own], has_marks=True
            ),
        ]
        caption = "What treating those of the largest predicted effect adds, per row of the whole table."
        charts.append(
            chart(
                f"Qini curve: {arm.label}",
                Axis("share treated"),
                Axis("gain per row", False),
                series,
                caption,
            )
        )
    baseline, labels = figures.arms[0].baseline, figures.judged.rows.schema.answers
    net = "" if baseline is None or labels is None else f" over {printable(labels[baseline])}, less costs"
    return [
        note(
            f"An effect is how much an arm raises the outcome per row{net}, if every row gets it. The "
            "Qini area lies between the curve and the straight line: where its interval holds 0, "
            "these rows do not show that the model's order beats a random one."
        ),
        table(["arm", "predicted effect", "effect on these rows", "Qini area"], lines, "effects"),
        _block(*charts),
    ]
