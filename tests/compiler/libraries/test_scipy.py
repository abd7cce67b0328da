import pytest

from tests.compiler.libraries.comparing import assert_agrees

COUNTS = "np.array([[np.sum((y == i) & (c == j)) for j in range({})] for i in range(2)])"


@pytest.mark.parametrize(
    "expression",
    [
        "[stats.sem(x), stats.variation(x, ddof=1), stats.moment(x, 3), stats.gmean(e), stats.hmean(e)]",
        "[stats.skew(k), stats.skew(x, bias=False), stats.kurtosis(k), stats.kurtosis(x, 0, False, False)]",
        "np.mean(stats.zscore(x) * z)",
        "stats.mode(c)",
        "[stats.entropy([y.sum(), 2], base=2), stats.entropy([y.sum(), 1], [1, g.sum() + 1])]",
        "stats.ttest_1samp(x, 3, alternative='less')",
        "stats.ttest_rel(x, e)",
        "stats.ttest_ind(x[y == 1], x[y == 0])",
        "stats.ttest_ind(x[y == 1], x[y == 0], equal_var=False, alternative='greater')",
        "stats.ttest_ind_from_stats(x.mean(), x.std(), len(x), 3, 1, 10)",
        "stats.f_oneway(x[c == 0], x[c == 1], x[c == 2])",
        "stats.bartlett(x, z)",
        "stats.jarque_bera(x)",
        "stats.pearsonr(x, z)",
        "stats.pointbiserialr(y, z)",
        pytest.param("stats.linregress(t, z)", marks=pytest.mark.needs("scipy", "1.17", "one row differs")),
        "stats.chisquare(np.bincount(c.astype(int), minlength=3))",
        "stats.power_divergence([y.sum(), (1 - y).sum()], [len(y) / 4, len(y) * 0.75], lambda_=2 / 3)",
        f"stats.chi2_contingency({COUNTS.format(2)})[:3]",
        f"stats.chi2_contingency({COUNTS.format(3)}, lambda_='log-likelihood')[:3]",
        f"stats.contingency.association({COUNTS.format(3)})",
        f"stats.fisher_exact({COUNTS.format(2)})[0]",
        "[f([e.sum(), 1], [2, p.sum()]) for f in (distance.jensenshannon, distance.euclidean)]",
        "[distance.cosine(x, z), distance.cityblock(x, z)]",
        "[f(p.mean(), 1, scale=e.sum()) for f in (stats.norm.cdf, stats.norm.logsf, stats.norm.ppf)]",
        "[f(p.mean()) for f in (stats.norm.sf, stats.norm.logcdf, stats.norm.isf, stats.norm.pdf)]",
        "[stats.norm(x.mean(), 2).logpdf(x).sum(), stats.t(df=len(x)).sf(1)]",
        "[f(pd.Series(c).value_counts()) for f in (stats.entropy, stats.sem, stats.gmean)]",
        "[f(pd.Series(x)) for f in (stats.skew, stats.kurtosis, stats.variation)]",
        "stats.norm.logpdf(x, x.mean(), x.std()).sum()",
        "[f(p.mean(), df=len(p) - 1) for d in (stats.t, stats.chi2) for f in (d.cdf, d.sf, d.ppf, d.isf)]",
        "[f(p.mean(), 2, len(p)) for d in (stats.f, stats.beta) for f in (d.cdf, d.sf, d.logsf)]",
        "[f(0.05, 1 + y.sum(), 2) for f in (stats.beta.ppf, stats.beta.isf)]",
        "[f(p.mean(), len(p)) for f in (stats.gamma.cdf, stats.gamma.sf, stats.gamma.ppf, stats.gamma.pdf)]",
        "[stats.poisson.logpmf(k, e * k.mean()).sum(), stats.bernoulli.logpmf(y, y.mean()).sum()]",
        "[stats.poisson.cdf(k.sum(), e.sum()), stats.poisson.sf(k.sum() - 1, e.sum())]",
        "[f(y.sum(), len(y), 0.3) for f in (stats.binom.cdf, stats.binom.sf, stats.binom.logpmf)]",
        "[special.comb(len(y), y.sum()), special.logsumexp([x.sum(), 4]), special.softmax([x.sum(), 4])[0]]",
        "[f(p.mean()) for f in (special.digamma, special.gamma, special.erfinv, special.log_expit)]",
        "[f(p.mean(), len(p)) for f in (special.beta, special.kl_div, np.logaddexp)]",
    ],
)
def test_a_statistic_agrees_with_scipy(expression):
    assert_agrees(expression)
