"""The tree as a file to download. The browser chooses where it goes, so no request names a path."""

import base64
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from treesmith.builder.python_code import python_code
from treesmith.builder.state import Data, no_payoff_text
from treesmith.builder.workbench import Workbench
from treesmith.estimators.display import visualize_tree
from treesmith.estimators.exports import to_sql
from treesmith.estimators.storage import save
from treesmith.estimators.trees import DecisionTree
from treesmith.tree.wording import printable
from treesmith.views.node_text import score_labels

Format = Literal["json", "sql", "svg", "png", "report", "python"]

_FILES = {  # the end of each format's name, and its media type
    "json": (".json", "application/json"),
    "sql": (".sql", "application/sql"),
    "svg": (".svg", "image/svg+xml"),
    "png": (".png", "image/png"),
    "report": ("-report.html", "text/html"),
    "python": (".py", "text/x-python"),
}


def exported_file(bench: Workbench, format: Format, dialect: str) -> Data:
    estimator, (ending, media_type) = bench.estimator(), _FILES[format]
    file = {"name": (bench.file.path.stem if bench.file else "tree") + ending, "type": media_type}
    if format == "sql":
        return file | {"text": _sql(estimator, dialect) + "\n"}
    if format == "python":
        return file | {"text": python_code(bench)}
    with TemporaryDirectory() as folder:
        path = Path(folder, f"tree{ending}")
        if format == "json":
            save(estimator, path)
        elif format == "report":
            if bench.training.is_unpriced(bench.editor.model):
                raise ValueError(no_payoff_text(bench, bench.editor.model))
            X, y, metric_data, weights = (bench.held_out or bench.training).given
            training = tuple(bench.training.given) if bench.held_out else None
            estimator.evaluate(X, y, metric_data, sample_weight=weights, training=training).save(path)
        else:
            visualize_tree(estimator, save_path=path)
        content = path.read_bytes()
    return file | (
        {"base64": base64.b64encode(content).decode()} if format == "png" else {"text": content.decode()}
    )


def _sql(estimator: DecisionTree, dialect: str) -> str:
    """A regressor with several scores gets an expression for each."""
    model = estimator.model_
    if model.schema.classes is not None or len(labels := score_labels(model)) == 1:
        return to_sql(estimator, dialect)
    return ",\n".join(
        f"-- {printable(label)}\n{to_sql(estimator, dialect, label=key)}"
        for key, label in zip(model.score_keys, labels, strict=True)
    )
