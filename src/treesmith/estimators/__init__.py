"""The scikit-learn estimators, and the public functions that take or return one."""
