"""From the arguments of `fit` to a model. Nothing here knows an estimator."""
