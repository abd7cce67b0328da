"""Draw what an axis tree and an oblique tree make of two measurements of Fisher's irises.

python examples/oblique_boundary.py boundary.png
"""

import sys

from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.inspection import DecisionBoundaryDisplay

from treesmith import CustomDecisionTreeClassifier, to_rules

iris = load_iris(as_frame=True)
X, y = iris.data.iloc[:, :2].set_axis(["length", "width"], axis=1), (iris.target == 0).astype(int)
figure = Figure(figsize=(9, 3.6), layout="constrained")
for axes, n_terms in zip(figure.subplots(1, 2, sharey=True), (None, 2), strict=True):
    model = CustomDecisionTreeClassifier(None, oblique_features=n_terms, random_state=0).fit(X, y)
    DecisionBoundaryDisplay.from_estimator(
        model,
        X,
        ax=axes,
        response_method="predict",
        grid_resolution=600,
        eps=0.3,
        cmap=ListedColormap(["#dbe9f6", "#fde7cf"]),
    )
    for label, (name, colour) in enumerate((("other irises", "#1f6fb2"), ("setosa", "#d9730d"))):
        axes.scatter(*X[y == label].to_numpy().T, s=14, color=colour, label=name)
    n_splits = model.get_n_leaves() - 1
    title = (
        f"{n_splits} axis splits"
        if n_terms is None
        else f"{n_splits} oblique split: {to_rules(model)['rule'].iloc[0]}"
    )
    axes.set(title=title, xlabel="sepal length, cm", ylabel="sepal width, cm")
    axes.label_outer()
axes.legend(frameon=False)
figure.savefig(sys.argv[1], dpi=120)
