"""One exact tree on millions of rows: time beside a binned LightGBM tree, memory, and growth with size."""

import lightgbm
import numpy as np

from benchmarks.common import best_time, peak_memory, print_table
from benchmarks.jobs import UserGini, synthetic
from treesmith import CustomDecisionTreeClassifier


def binned_tree(X, y):
    settings = {"objective": "l2", "max_depth": 8, "num_leaves": 256, "learning_rate": 1, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(X, y), 1)


def main():
    X, y = synthetic(5_000_000)()
    X_new, y_new = X[5_000_000:], y[5_000_000:]
    model, rows = CustomDecisionTreeClassifier(8, UserGini).fit(X[:9999], y[:9999]), []
    for n_rows in (50_000, 500_000, 5_000_000):
        table = X[:n_rows], y[:n_rows]
        megabytes, _ = peak_memory(lambda table=table: model.fit(*table))
        seconds, _ = best_time(lambda table=table: model.fit(*table))
        peer_seconds, peer = best_time(lambda table=table: binned_tree(*table))
        rows.append(
            {
                "rows x 20, depth 8": f"{n_rows:,}",
                "treesmith, s": seconds,
                "times the row above": seconds / rows[-1]["treesmith, s"] if rows else "",
                "LightGBM, s": peer_seconds,
                "peak extra memory / X": megabytes * 1e6 / table[0].nbytes,
                "accuracy": model.score(X_new, y_new),
                "LightGBM accuracy": np.mean((peer.predict(X_new) > 0.5) == y_new),
            }
        )
    print_table(rows)


if __name__ == "__main__":
    main()
