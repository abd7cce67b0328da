"""The tree as a call of `build_tree` that makes it again from the training rows."""

import datetime
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from treesmith.builder.workbench import Workbench
from treesmith.editing.nodes import Leaf, Node
from treesmith.metrics.builtin import builtin_as_data

MAX_NESTED_LEVELS = 40  # Python refuses code with too many open brackets
# The estimator's parameters that decide how a given tree reads its rows and answers.
_PARAMETERS = ("metric_columns", "categorical_features", "monotonic_cst", "class_weight", "budget")


def python_code(bench: Workbench) -> str:
    estimator, given = bench.estimator(), bench.training.given
    schema, root, metric = estimator.model_.schema, estimator.get_node(), estimator.metric
    # Under an honest metric the answers are those of a random half of the rows, so they are written out.
    writer = _Writer(writes_answers=bench.editor.session.problem.metric.honest)
    tree = writer.code(root, 1)
    names = sorted({type(node).__name__ for node in root.walk()})
    imports = [f"from treesmith import {', '.join(names)}, build_tree"]
    passed = [name for name, value in given._asdict().items() if value is not None]
    arguments = [name if name in ("X", "y") else f"{name}={name}" for name in passed]
    arguments.append(f"task={'regression' if schema.classes is None else 'classification'!r}")
    if schema.actions is not None:
        arguments.append(f"actions={schema.actions.tolist()!r}")
    needed = f"# {', '.join(passed)}: the training rows, as for fit."
    if stored := builtin_as_data(metric):
        imports.append(f"from treesmith.metrics import {stored['name']}")
        settings = ", ".join(f"{name}={_literal(value)}" for name, value in stored["arguments"].items())
        arguments.append(f"metric={stored['name']}({settings})")
    elif metric is not None:
        needed += f" metric: your {estimator.model_.metric_name}."
        arguments.append("metric=metric")
    defaults = type(estimator)().get_params()
    for name in _PARAMETERS:
        if name in defaults and (text := _literal(getattr(estimator, name))) != _literal(defaults[name]):
            arguments.append(f"{name}={text}")
    call = "model = build_tree(\n" + "".join(f"    {line},\n" for line in [tree, *arguments]) + ")"
    return "\n".join([*imports, "", needed, *writer.parts, call, ""])


class _Writer:
    """Writes nodes as nested calls of their classes."""

    def __init__(self, writes_answers: bool) -> None:
        self.parts: list[str] = []  # statements for the branches that are too deep to nest
        self._writes_answers = writes_answers

    def code(self, node: Node, level: int) -> str:
        if isinstance(node, Leaf):
            is_written = node.fixed or self._writes_answers or not node.rows
            return f"Leaf({_literal(node.answer) if is_written else ''})"
        if level > MAX_NESTED_LEVELS:
            self.parts.append(f"node_{node.number} = {self.code(node, 0)}")
            return f"node_{node.number}"
        return f"{type(node).__name__}({', '.join(self._arguments(node, level))})".replace(", \n", ",\n")

    def _arguments(self, node: Node, level: int) -> Iterator[str]:
        for name, value in node._arguments().items():
            if name != "missing":
                yield _literal(value)
            elif value == "left":
                yield "missing='left'"
        for side, child in zip(("left", "right"), node.children, strict=True):
            yield f"\n{'    ' * (level + 1)}{side}={self.code(child, level + 1)}"


def _literal(value: Any) -> str:
    """Code for a value, which needs no import."""
    if isinstance(value, datetime.datetime | np.datetime64):
        return repr(str(value).removesuffix(" 00:00:00"))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
