import pytest

from tests.compiler.libraries.comparing import assert_agrees

MEAN = "(mu := e * k.sum() / e.sum())"
TRIALS = "(m := (n := k + h) * (k.sum() / n.sum()))"


@pytest.mark.parametrize(
    "expression",
    [
        f"2 * np.sum(special.xlogy(k, k / {MEAN}) - (k - mu))",
        f"np.sum(np.where(k > 0, k * np.log(k / {MEAN}), 0) - k + mu)",
        f"np.sum(k * np.log(np.where(k > 0, k / {MEAN}, 1)))",
        f"np.sum(k[k > 0] * np.log(k[k > 0] / {MEAN}[k > 0]))",
        f"np.sum(special.xlogy(k, k) - special.xlogy(k, {MEAN}))",
        f"np.sum(special.kl_div(k, {MEAN}))",
        f"np.sum(special.xlogy(k, k / np.maximum({MEAN}, 1e-12)))",
        f"np.sum(k * np.log(np.clip({MEAN}, 1e-10, None)) - mu)",
        "np.sum(e * special.xlogy(k / e, k / e / np.average(k / e, weights=e)))",
        "np.sum(special.xlogy(k, np.exp(np.log(e) + np.log((1 + k.sum()) / e.sum()))))",
        f"np.sum((k - {MEAN}) ** 2 / mu)",
        f"np.sum(k ** 0.5 / -0.25 + k * {MEAN} ** -0.5 / 0.5 + mu ** 0.5 / 0.5)",
        f"np.sum(k * np.power({MEAN}, -0.3) + mu ** 0.7)",
        "np.sum((p - e * p.mean()) / (e * p.mean()) - np.log(p / (e * p.mean())))",
        f"np.sum(special.xlogy(k, k / {TRIALS}) + special.xlogy(n - k, (n - k) / (n - m)))",
    ],
)
def test_a_deviance_with_exposure_is_a_formula_over_sums(expression):
    assert_agrees(expression)
