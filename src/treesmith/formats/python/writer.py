"""Put a model's module together: its columns, `predict`, its trees, and the code that reads a row."""

import re
from collections.abc import Callable

from treesmith.data.fields import CategoryField, DateField, Field, NumberField
from treesmith.formats.python.branches import Branches
from treesmith.formats.python.copied import copied_code
from treesmith.formats.python.literals import listed, literal, tuple_of
from treesmith.tree.model import Model
from treesmith.tree.tree import Tree

_DOCSTRING = '''"""A model that treesmith exported. It needs Python 3.11 or later, and nothing else.

`predict(row)` takes a dict that has each of the `FIELDS` at the end of this file, with None for a missing
value and ISO text for a date. The trees compare a date as microseconds since 1970.
"""'''
_FUNCTION = '''def {name}(row):
    """{purpose}"""
    x = Values(row, READER)
    return {result}'''
_PURPOSES = {
    "answer": "The row's class or action.",
    "number": "The row's number.",
    "vector": "The row's numbers, as a list.",
    "probabilities": "The probability of each of the CLASSES, as a list.",
}
_DIVIDER = "# The code from here to FIELDS holds nothing of the model. It reads a row as treesmith does."


def write_python(model: Model) -> str:
    """The module's source."""
    fields, functions = model.row_reader.fields, _functions(model)
    names = {"RowReader", "inf", "isnan", "nan", *(type(field).__name__ for field in fields)}
    names.update(re.findall(r"(\w+)\(", "".join(functions)))  # what `predict` and `predict_proba` call
    imports, reading = copied_code(names)
    top = "\n\n".join([_DOCSTRING, imports, *_labels(model)])
    reader = f"{_list('FIELDS', list(map(_field, fields)))}\nREADER = RowReader(FIELDS)"
    return "\n\n\n".join([top, *functions, *_trees(model), f"{_DIVIDER}\n\n{reading}", reader]) + "\n"


def _labels(model: Model) -> list[str]:
    schema, lines = model.schema, []
    if schema.classes is not None:
        lines.append(f"CLASSES = [{listed(schema.classes)}]")
    if schema.actions is not None:
        lines.append(f"ACTIONS = [{listed(schema.actions)}]")
    if schema.targets:
        lines.append(f"TARGETS = [{listed(schema.target_labels)}]")
    if model.score_names:
        lines.append(f"SCORE_NAMES = [{listed(model.score_names)}]")
    return ["\n".join(lines)] if lines else []


def _functions(model: Model) -> list[str]:
    """`predict` and, for a classifier, `predict_proba`. They index the tuples of `_leaf_writer`."""
    is_one_tree = len(model.trees) == 1

    def vector(part: str = "") -> str:
        return f"list(tree(x){part})" if is_one_tree else f"mean([tree(x){part} for tree in TREES])"

    def function(name: str, gives: str, result: str) -> str:
        return _FUNCTION.format(name=name, purpose=_PURPOSES[gives], result=result)

    if model.schema.classes is None:
        if model.trees[0].scores.shape[1] > 1:
            return [function("predict", "vector", vector())]
        return [function("predict", "number", "tree(x)" if is_one_tree else f"{vector()}[0]")]
    scores, shares = ("[0]", "[1]") if is_one_tree or model.has_own_scores else ("", "")
    answers = "CLASSES" if model.schema.actions is None else "ACTIONS"
    return [
        function("predict", "answer", "tree(x)[0]" if is_one_tree else f"{answers}[best({vector(scores)})]"),
        function("predict_proba", "probabilities", vector(shares)),
    ]


def _leaf_writer(model: Model, tree: Tree) -> tuple[str, Callable[[int], str]]:
    """What the leaves return, in words; and a function that writes it for a leaf."""
    answers, is_one_tree = model.schema.answers, len(model.trees) == 1

    def scores(leaf: int) -> str:
        return tuple_of(tree.scores[leaf].tolist())

    def shares(leaf: int) -> str:
        return tuple_of(tree.shares[leaf].tolist())

    if answers is None:
        if is_one_tree and tree.scores.shape[1] == 1:
            return "prediction", lambda leaf: literal(tree.scores[leaf, 0])
        return "prediction", scores
    if is_one_tree:
        return (
            "answer and probabilities",
            lambda leaf: f"{literal(answers[tree.decision[leaf]])}, {shares(leaf)}",
        )
    if model.has_own_scores:
        return "scores and probabilities", lambda leaf: f"{scores(leaf)}, {shares(leaf)}"
    return "probabilities", shares


def _trees(model: Model) -> list[str]:
    assert model.input_schema.usage is not None
    features = model.input_schema.usage.features.tolist()
    branches = Branches(dict(zip(features, model.row_reader.fields, strict=True)))
    names = ["tree"] if len(model.trees) == 1 else [f"tree_{k}" for k in range(len(model.trees))]
    parts = []
    for name, tree in zip(names, model.trees, strict=True):
        returned, write_leaf = _leaf_writer(model, tree)
        head = [f"def {name}(x):", f'    """The {returned} of the row\'s leaf."""']
        parts.append("\n".join([*head, *branches.lines(tree, write_leaf)]))
    return parts if len(names) == 1 else [*parts, _list("TREES", names)]


def _field(field: Field) -> str:
    arguments = literal(field.name)
    if isinstance(field, CategoryField):
        arguments += f", {tuple_of(field.categories)}"
    elif isinstance(field, DateField) and field.has_zone:
        arguments += ", has_zone=True"
    elif isinstance(field, NumberField) and field.long_thresholds:
        arguments += f", long_thresholds={tuple_of(sorted(field.long_thresholds))}"
    return f"{type(field).__name__}({arguments})"


def _list(name: str, items: list[str]) -> str:
    return "\n".join([f"{name} = [", *(f"    {item}," for item in items), "]"])
