import pytest

from tests.compiler.libraries.comparing import assert_agrees

DESIGN = "np.column_stack([x, y, np.ones(len(x))])"  # of less than full rank on small groups
SQUARE = "np.array([[y.sum(), x.sum(), 1], [z.sum(), 2, e.sum()], [1, p.sum(), len(p)]])"


@pytest.mark.parametrize(
    "expression",
    [
        f"np.linalg.lstsq({DESIGN}, z, rcond=None)[0]",
        f"np.linalg.lstsq({DESIGN}, z)[1].sum()",
        f"np.linalg.lstsq({DESIGN}, z)[2]",
        f"scipy.linalg.lstsq({DESIGN}, np.column_stack([z, e]))[0].ravel()",
        f"np.sum((z - {DESIGN} @ np.linalg.lstsq({DESIGN}, z)[0]) ** 2)",
        f"np.linalg.lstsq({DESIGN} + 1000 * np.eye(3)[0], z)[0]",
        f"np.linalg.pinv({DESIGN}) @ z",
        f"np.linalg.pinv({DESIGN}.T @ {DESIGN}).ravel()",
        f"np.linalg.matrix_rank({DESIGN})",
        f"np.linalg.solve({DESIGN}.T @ {DESIGN} + 0.1 * np.eye(3), {DESIGN}.T @ z)",
        f"np.linalg.inv({SQUARE}).ravel()",
        f"[np.linalg.det({SQUARE}), *np.linalg.slogdet({SQUARE}), np.trace({SQUARE})]",
        pytest.param(
            "np.linalg.det(np.cov(np.column_stack([x, z]), rowvar=False) + np.diag([p.sum(), 1]))",
            marks=pytest.mark.needs("numpy", "2.2", "it takes one row for a column"),
        ),
        "np.hstack([np.c_[x, z], np.vander(p, 3)]).sum(axis=0)",
        "np.r_[1, np.hstack([x.sum(), data.sum(axis=0)])]",
        "np.polyfit(x, z, 1)",
        "np.polyfit(t + 1, z, 2, w=e)",
        "np.polyfit(x, z, 1, full=True)[1].sum()",
        "np.mean((z - np.polyval(np.polyfit(x, z, 2), x)) ** 2)",
        "np.var(z - np.poly1d(np.polyfit(x, z, 1))(x))",
        "models.LinearRegression().fit(np.column_stack([x, y]), z).coef_",
        "models.LinearRegression().fit(x.reshape(-1, 1), z, sample_weight=e).intercept_",
        "models.LinearRegression(fit_intercept=False).fit(data[:, 4:6], z).score(data[:, 4:6], e)",
        "np.sum((z - models.Ridge(alpha=2).fit(data[:, 3:6], z).predict(data[:, 3:6])) ** 2)",
    ],
)
def test_linear_algebra_agrees_with_lapack(expression):
    assert_agrees(expression)
