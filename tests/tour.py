"""A program that uses each feature that has kernels of its own, and prints a digest of the answers."""

import hashlib

import numpy as np

from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import AbsoluteError, Cost, MisclassificationError

random = np.random.default_rng(0)
X = np.column_stack([random.normal(size=(1000, 5)), random.integers(6, size=1000)])
y = (X[:, 0] + X[:, 1] * X[:, 2] + X[:, 5] % 2 + random.normal(size=1000) > 0.5).astype(int)
models = [
    CustomDecisionTreeClassifier(4, categorical_features=[5]),
    CustomDecisionTreeClassifier(3, Cost(1, 3)),
    CustomDecisionTreeClassifier(3, MisclassificationError, search="optimal"),
    CustomDecisionTreeClassifier(4, ccp_alpha="cv", monotonic_cst=[1, 0, 0, 0, 0, 0]),
    CustomDecisionTreeRegressor(4, AbsoluteError),
    CustomRandomForestClassifier(5),
]
digest = hashlib.sha256()
for model in models:
    for table in X, X.astype(np.float32):
        digest.update(model.set_params(random_state=0).fit(table, y).predict(table).tobytes())
print(digest.hexdigest())
# Oblique weights depend on the width of the processor's vectors, so only the accuracy is checked.
assert CustomDecisionTreeClassifier(3, oblique_features="all").fit(X, y).score(X, y) > 0.7
