"""A model for the shap package."""
