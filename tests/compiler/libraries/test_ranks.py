import pytest

from tests.compiler.libraries.comparing import assert_agrees


@pytest.mark.parametrize(
    "expression",
    [
        "[stats.rankdata(t, method) @ z for method in ('average', 'min', 'max')]",
        "stats.rankdata(t, 'dense') @ z",
        "stats.rankdata(t, 'ordinal') @ z",
        "[stats.percentileofscore(t, 0.5, kind) for kind in ('rank', 'weak', 'strict', 'mean')]",
        "[stats.iqr(x), stats.median_abs_deviation(t, scale='normal'), stats.trim_mean(x, 0.2)]",
        "stats.spearmanr(t, z)",
        "stats.mannwhitneyu(x[y == 1], x[y == 0]).statistic",
        "stats.mannwhitneyu(t[y == 1], t[y == 0], alternative='less', method='asymptotic')",
        "stats.mannwhitneyu(x[y == 1], x[y == 0])[1] if 8 < y.sum() < len(y) - 8 else 1",
        "stats.ranksums(t[y == 1], t[y == 0])",
        "stats.kruskal(t[c == 0], t[c == 1], t[c == 2])",
        "stats.levene(x[y == 1], x[y == 0]) if len(y) > 5 else (0, 0)",
        "[stats.ks_2samp(t[y == 1], t[y == 0], side).statistic for side in ('two-sided', 'less')]",
        "stats.wasserstein_distance(t[y == 1], t[y == 0])",
        "metrics.roc_auc_score(y, t)",
        "metrics.roc_auc_score(y, t, sample_weight=e)",
        "metrics.roc_auc_score(y, g)",
        "metrics.average_precision_score(y, t)",
        "metrics.average_precision_score(y, p, pos_label=0, sample_weight=e)",
        "[np.max((r := metrics.roc_curve(y, t))[1] - r[0]), r[0].sum(), metrics.auc(r[0], r[1])]",
        "metrics.auc([0, y.mean(), 1], [0, g.mean(), 1])",
        "[metrics.median_absolute_error(x, z), metrics.max_error(x, z)]",
        "metrics.mean_absolute_error(x, np.full(len(x), np.median(x)))",
        "metrics.mean_pinball_loss(x, np.full_like(x, np.quantile(x, 0.9)), alpha=0.9)",
        "special.logsumexp(x)",
    ],
)
def test_a_statistic_of_order_agrees_with_the_library(expression):
    assert_agrees(expression, is_over_sums=False)
