"""Stand-ins for the linear models of scikit-learn, fitted to a group's rows."""

from typing import Self

import numpy as np

from treesmith.compiler.libraries.linear_algebra import centred_products, least_squares, orthogonalise, ridge
from treesmith.compiler.libraries.primitives import raise_if
from treesmith.compiler.libraries.registry import stand_in, supports
from treesmith.compiler.libraries.sklearn_labels import Weights
from treesmith.compiler.libraries.sklearn_scores import r_squared


@stand_in("sklearn.linear_model.Ridge", always=True)
class Ridge:
    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Weights = None) -> Self:
        X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
        supports(X.ndim == 2, "a vector as X")
        raise_if(len(X) == 0, ValueError("Found array with 0 sample(s)."))
        n_features = X.shape[1]
        if self.fit_intercept:
            means, products = centred_products(np.column_stack([X, y]), sample_weight)
            products = products + ridge(len(means), n_features, self.alpha)
            slopes = orthogonalise(products, np.zeros((1, len(means))), n_features).shortest()
            intercepts = means[n_features:] - slopes @ means[:n_features]
        else:
            slopes = least_squares(X, y, sample_weight, self.alpha).shortest()
            intercepts = np.zeros(len(slopes))
        self.coef_ = slopes if y.ndim > 1 else slopes[0]
        self.intercept_ = intercepts if y.ndim > 1 else intercepts[0]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(X) @ self.coef_.T + self.intercept_

    def score(self, X: np.ndarray, y: np.ndarray, sample_weight: Weights = None) -> float:
        return r_squared(y, self.predict(X), sample_weight=sample_weight)


@stand_in("sklearn.linear_model.LinearRegression", always=True)
class LinearRegression(Ridge):
    def __init__(self, *, fit_intercept: bool = True) -> None:
        super().__init__(0.0, fit_intercept=fit_intercept)
