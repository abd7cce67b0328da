"""The other public features, each beside the fastest peer for that job where there is one."""

import contextlib
import io
import itertools
import json
import pickle
import subprocess
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import custom_tree_classifier
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, export_text

import treesmith
from benchmarks.common import best_time, peak_memory, print_table, read_task
from benchmarks.jobs import UserGini, synthetic
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier
from treesmith.metrics import MetricBase

SCIKIT_LEARN_SCRIPT = """
import pickle, sys, polars, sklearn.tree
table = polars.read_csv(sys.argv[1])
model = sklearn.tree.DecisionTreeClassifier(max_depth=6).fit(table.drop("y"), table["y"])
pickle.dump(model, open(sys.argv[2], "wb"))
"""
DUCKDB_SCRIPT = "import sys, duckdb; duckdb.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
N_SINGLE_ROWS = 1000


class DescriptionLength(MetricBase):
    """The bytes that the labels take when compressed. That has no formula, so it runs as Python."""

    @staticmethod
    def compute_metric(metric_data):
        return float(len(zlib.compress(np.packbits(metric_data[:, 0] > 0).tobytes())))

    def compute_delta(self, split, metric_data):
        after = self.compute_metric(metric_data[split]) + self.compute_metric(metric_data[~split])
        return (self.compute_metric(metric_data) + 20 - after) / len(metric_data)


def metrics():
    for name, metric, n_rows in (
        ("user's Gini", UserGini, 20_000),
        ("metric that cannot compile", DescriptionLength(), 2000),
        ("metric that cannot compile", DescriptionLength(), 20_000),
    ):
        X, y = (part[:n_rows] for part in synthetic(n_rows)())
        data = y[:, np.newaxis] * 1.0
        yield (
            f"{name}, {n_rows // 1000}k x 20, depth 5",
            lambda arguments=(X, y, data), metric=metric: CustomDecisionTreeClassifier(5, metric).fit(
                *arguments
            ),
            "custom-tree-classifier",
            lambda arguments=(X, y, data), metric=metric: custom_tree_classifier.CustomDecisionTreeClassifier(
                5, metric
            ).fit(*arguments),
        )


def selection():
    X, y = synthetic(80_000)()
    ours, theirs = CustomDecisionTreeClassifier(None, UserGini), DecisionTreeClassifier()
    yield (
        "pruning path, 100k x 20",
        lambda: ours.cost_complexity_pruning_path(X, y),
        "scikit-learn",
        lambda: theirs.cost_complexity_pruning_path(X, y),
    )
    grid = {"max_depth": range(1, 11), "min_samples_leaf": 2 ** np.arange(10)}
    yield (
        "grid search of 100 points, 3 folds, 10k x 20",
        lambda: GridSearchCV(ours, grid, cv=3, n_jobs=-1).fit(X[:10_000], y[:10_000]),
        "scikit-learn",
        lambda: GridSearchCV(theirs, grid, cv=3, n_jobs=-1).fit(X[:10_000], y[:10_000]),
    )


def forests(folder):
    X, y = synthetic(64_000)()
    frame = pd.DataFrame(X).add_prefix("x")
    ours, theirs = (
        CustomRandomForestClassifier().fit(frame, y),
        RandomForestClassifier(n_jobs=-1).fit(frame, y),
    )
    theirs.set_params(n_jobs=1)  # which is its fastest for one row
    for name, row in (("array", X[:1]), ("pandas", frame[:1]), ("Polars", pl.from_pandas(frame[:1]))):
        yield (
            f"one row, forest of 100, {name}",
            lambda row=row: ours.predict(row),
            "scikit-learn",
            lambda row=row: theirs.predict(row),
        )
    size = f"{sum(tree.n_nodes for tree in ours.model_.trees) / 1e6:.1f}M nodes"
    path, pickled = folder / "forest.npz", folder / "forest.pickle"
    yield (
        f"save, {size}",
        lambda: treesmith.save(ours, path),
        "pickle",
        lambda: pickled.write_bytes(pickle.dumps(theirs)),
    )
    yield f"load, {size}", lambda: treesmith.load(path), "pickle", lambda: pickle.loads(pickled.read_bytes())


def one_tree(folder):
    X, y = synthetic(80_000)()
    ours, theirs = CustomDecisionTreeClassifier(10).fit(X, y), DecisionTreeClassifier(max_depth=10).fit(X, y)
    for method in ("apply", "predict_proba", "decision_path"):
        yield (
            f"{method}, 100k rows",
            lambda m=method: getattr(ours, m)(X),
            "scikit-learn",
            lambda m=method: getattr(theirs, m)(X),
        )
    size = f"{ours.tree_.n_nodes:,} nodes"
    yield f"print_tree, {size}", ours.print_tree, "scikit-learn", lambda: export_text(theirs)
    for export in (
        treesmith.to_rules,
        treesmith.to_sql,
        treesmith.to_python,
        treesmith.to_onnx,
        treesmith.to_shap,
        treesmith.export_tree,
    ):
        yield f"{export.__name__}, {size}", lambda export=export: export(ours), "", None
    document = treesmith.export_tree(ours)
    yield f"load_tree, {size}", lambda: treesmith.load_tree(document), "", None
    for suffix in ("png", "html"):
        yield (
            f"visualize_tree, {suffix}",
            lambda s=suffix: treesmith.visualize_tree(ours, save_path=folder / f"tree.{s}"),
            "",
            None,
        )
    yield "evaluate, 100k rows", lambda: ours.evaluate(X, y), "", None


def single_rows():
    """Rows from JSON, one to a call. onnxruntime gets its arrays ready made, and gives only the label."""
    X, y = synthetic(80_000)()
    tables = {"20 unnamed numbers": (X, y), "20 named numbers": (pd.DataFrame(X).add_prefix("x"), y)}
    tables["adult, with text"] = read_task("adult")[:2]
    for (name, (X, y)), depth in itertools.product(tables.items(), (5, 10)):
        model, first = CustomDecisionTreeClassifier(depth).fit(X, y), X[:N_SINGLE_ROWS]
        frame = pd.DataFrame(first).add_prefix("x") if isinstance(X, np.ndarray) else first
        rows = json.loads(frame.to_json(orient="records"))
        inputs = [treesmith.onnx_inputs(model, first[k : k + 1]) for k in range(len(first))]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # which is its fastest for one row
        session = onnxruntime.InferenceSession(treesmith.to_onnx(model).SerializeToString(), options)
        yield (
            f"{N_SINGLE_ROWS:,} dicts one by one, {name}, depth {depth}",
            lambda model=model, rows=rows: [model.predict(row) for row in rows],
            "onnxruntime",
            lambda session=session, inputs=inputs: [session.run(["label"], arrays) for arrays in inputs],
        )


def command_line(folder):
    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    X, y = synthetic(800_000)()
    table, model = folder / "table.csv", folder / "model.json"
    pl.DataFrame(X).with_columns(y=y).write_csv(table, float_precision=6)
    yield "command line: --help", python("-m", "treesmith", "--help"), "", None
    yield (
        "command line: fit, 1M x 20 CSV, depth 6",
        python("-m", "treesmith", "fit", table, "--target", "y", "--max-depth", "6", "-o", model),
        "Polars and scikit-learn",
        python("-c", SCIKIT_LEARN_SCRIPT, table, folder / "model.pickle"),
    )
    yield (
        "command line: predict, 1M rows",
        python("-m", "treesmith", "predict", model, table, "-o", folder / "out.csv"),
        "DuckDB copying the file",
        python("-c", DUCKDB_SCRIPT, table, folder / "copy.csv"),
    )


def measure(name, ours, peer, theirs):
    megabytes, (seconds, _) = peak_memory(lambda: best_time(ours, 1))
    if "cannot compile" not in name:  # that takes long, and has nothing to warm up
        megabytes, seconds = peak_memory(ours)[0], best_time(ours, 50, 1)[0]
    row = {
        "job": name,
        "treesmith, s": seconds,
        "peak extra MB": "" if "command" in name else round(megabytes),
    }
    if theirs:
        seconds = best_time(theirs, 50, 1)[0]
        row |= {"peer": peer, "peer, s": seconds, "speed-up": seconds / row["treesmith, s"]}
    return row


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        folder = Path(name)
        groups = (
            metrics(),
            selection(),
            forests(folder),
            one_tree(folder),
            single_rows(),
            command_line(folder),
        )
        rows = [measure(*job) for group in groups for job in group]
    print_table(rows)


if __name__ == "__main__":
    main()
