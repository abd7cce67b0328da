"""The features, ranked or binned once for a fit."""
