"""From the arguments of `fit` to finished trees."""
