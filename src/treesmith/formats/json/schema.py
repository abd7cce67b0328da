"""The keys of a JSON tree and their types. Run as a module, this prints the JSON Schema."""

import json
from typing import Annotated, Any, Literal, NamedTuple, Required

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    JsonValue,
    TypeAdapter,
    WithJsonSchema,
    with_config,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

from treesmith.data.schema import CategoryType, Kind
from treesmith.formats.json.labels import READERS
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE

FORMAT_VERSION = 1
MAX_FEATURES = 1_000_000
MAX_CLASSES = 100_000

STRICT = with_config(ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))


def _expecting(what: str) -> GetPydanticSchema:
    """One complaint for a value that fits no branch of a union, in place of one for each branch."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(
            handler(source), "expecting", custom_error_message=f"Input should be {what}"
        )
    )


def _about(description: str, **constraints: Any) -> Any:
    return Field(description=description, **constraints)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


WHOLE = BeforeValidator(_whole)  # JSON does not tell 2.0 from 2
NonFinite = Literal["NaN", "Infinity", "-Infinity"]
Figure = Annotated[float | NonFinite, _expecting('a finite number, or "NaN", "Infinity" or "-Infinity"')]
Figures = Annotated[list[Figure], Field(min_length=1)]
Name = Annotated[str | int, _expecting("text or a whole number"), WHOLE]
Label = Annotated[str | bool | int | float, _expecting("text, a finite number, true or false")]
SpelledFloat = dict[Literal["$float"], NonFinite]
CategoryName = Annotated[Label | Annotated[SpelledFloat, Field(min_length=1)], _expecting("text or a number")]
Threshold = Annotated[float | str, _expecting("a finite number or an ISO date")]
Shares = Annotated[list[float] | dict[str, float], _expecting("finite numbers, in a list or by class label")]
Ignored = Annotated[JsonValue, _about("A training setting of obliquetree's, which changes no prediction.")]
# Nodes are validated one at a time, so that the depth of a tree costs no recursion.
Child = Annotated[Any, WithJsonSchema({"type": "object"})]


@STRICT
class Params(TypedDict, total=False):
    format_version: Annotated[
        int, _about("The version of treesmith's extra keys.", ge=1, le=FORMAT_VERSION), WHOLE
    ]
    task: Required[Annotated[bool, _about("true for regression, false for classification.")]]
    n_classes: Required[Annotated[int, _about("1 for regression.", ge=1, le=MAX_CLASSES), WHOLE]]
    n_features: Required[Annotated[int, _about("The number of input columns.", ge=1, le=MAX_FEATURES), WHOLE]]
    feature_names: Annotated[list[Name], _about("A name for each column.")]
    feature_kinds: Annotated[dict[str, Kind], _about("By feature. A column is a number unless listed.")]
    category_names: Annotated[dict[str, list[CategoryName]], _about("By feature, all of its categories.")]
    ordered_categories: Annotated[
        dict[str, bool], _about("By feature, true if its category_names run from the lowest to the highest.")
    ]
    unlisted_categories: Annotated[
        dict[str, CategoryType],
        _about("By feature, what its categories are, if category_names omits them as no split uses it."),
    ]
    time_zones: Annotated[dict[str, str], _about("By feature, the time zone of a date column.")]
    class_labels: Annotated[list[Label], _about("A label for each class. The default is 0, 1, 2...")]
    class_dtype: Annotated[
        str,
        _about(
            "The type of the labels: NumPy's, or a Python one whose labels are written as text.",
            pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64)|str|object|datetime64\[[A-Za-z]{1,2}\]|"
            rf"{'|'.join(READERS)})$",
        ),
    ]
    target: Annotated[Name, _about("The name of what is predicted.")]
    metric_name: Annotated[str, _about("What each node's impurity measures.")]
    score_names: Annotated[list[str], _about("Names for a regression leaf's value and other_values.")]
    settings: Annotated[dict[str, JsonValue], _about("The estimator's parameters.")]
    max_depth: Ignored
    min_samples_leaf: Ignored
    min_samples_split: Ignored
    min_impurity_decrease: Ignored
    random_state: Ignored
    n_pair: Ignored
    top_k: Ignored
    gamma: Ignored
    max_iter: Ignored
    relative_change: Ignored
    use_oblique: Ignored
    categories: Ignored
    ccp_alpha: Ignored
    cat_: Ignored
    linear_leaf: Ignored  # the linear leaves themselves are refused
    leaf_l2: Ignored
    leaf_ridge: Ignored
    leaf_max_iter: Ignored
    numeric_features: Ignored


@STRICT
class Node(TypedDict, total=False):
    is_leaf: Required[bool]
    is_oblique: bool
    feature_idx: Annotated[Name, _about("The feature's index from 0, or its name.")]
    threshold: Annotated[Threshold, _about("A row goes left if its value or sum is at most this.")]
    category_left: Annotated[list[CategoryName], _about("The categories that go left, by code or name.")]
    missing_go_left: Annotated[bool, _about("The default is true; at an oblique split it is always false.")]
    features: Annotated[list[Name], _about("An oblique split's features, by index or name.", min_length=1)]
    weights: Annotated[list[float], _about("A weight for each of the features.", min_length=1)]
    left: Child
    right: Child
    value: Annotated[float, _about("The probability of the second class, or the regression value.")]
    values: Annotated[Shares, _about("The probability of each class.")]
    label: Annotated[Label, _about("The class to answer. Alone, it has probability 1.")]
    scores: Annotated[Figures, _about("A metric's score for each class. The largest is the answer.")]
    exported_values: Annotated[list[float], _about("The probabilities at export. Edit value or values.")]
    other_values: Annotated[Figures, _about("A regressor's further outputs, after value.")]
    mean: Annotated[Figure, _about("The mean of the target, where value is something else.")]
    unclipped: Annotated[Figures, _about("The rows' own shares or mean, where monotonic_cst moved them.")]
    errors: Annotated[Figures, _about("The standard errors of the scores or regression values.")]
    n_samples: Annotated[float, _about("The number of training rows.", ge=0)]
    total_weight: Annotated[Figure, _about("Their weight. The default is n_samples.")]
    impurity: Annotated[float, _about("The metric on those rows.")]
    infinite_impurity: Annotated[NonFinite, _about("Takes the place of an impurity that is not finite.")]
    delta: Annotated[Figure, _about("What the split gained on the metric.")]
    gain: Annotated[Figure, _about("The delta as a total, which adds up over the tree.")]
    split_order: Annotated[int, _about("Keeps the node indices that apply returns.", ge=0), WHOLE]


Document = STRICT(
    TypedDict(  # type: ignore[operator]
        "Document",
        {"$schema": str, "params": Required[Params], "tree": Required[Child], "_fit": bool},
        total=False,
    )
)

DOCUMENT: TypeAdapter[Any] = TypeAdapter(Document)
NODE = TypeAdapter(Node)


class Shape(NamedTuple):
    """Which of the keys that route rows a kind of node needs, and which it must not have."""

    description: str
    required: tuple[str, ...]
    forbidden: frozenset[str]


def _shape(description: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> Shape:
    routing = {"feature_idx", "threshold", "category_left", "features", "weights", "left", "right"}
    return Shape(description, required, frozenset(routing.difference(required, optional)))


SHAPES = {
    LEAF: _shape("a leaf", ()),
    AXIS: _shape(
        "a split with no category_left or is_oblique", ("feature_idx", "threshold", "left", "right")
    ),
    CATEGORY: _shape("a category split", ("feature_idx", "category_left", "left", "right"), ("threshold",)),
    OBLIQUE: _shape("an oblique split", ("features", "weights", "threshold", "left", "right")),
}


def kind_of(node: Node) -> int:
    if node["is_leaf"]:
        return LEAF
    return OBLIQUE if node.get("is_oblique") else CATEGORY if "category_left" in node else AXIS


def published_schema() -> dict[str, Any]:
    """The JSON Schema, for editors. Rules that tie one key to another's value are the loader's alone."""

    def is_true(key: str) -> dict[str, Any]:
        return {"required": [key], "properties": {key: {"const": True}}}

    def keys(kind: int) -> dict[str, Any]:
        shape = SHAPES[kind]
        return {"required": list(shape.required), "properties": dict.fromkeys(sorted(shape.forbidden), False)}

    answers = {"anyOf": [{"required": [key]} for key in ("value", "values", "label")]}
    one_feature = {"if": {"required": ["category_left"]}, "then": keys(CATEGORY), "else": keys(AXIS)}
    split = {"if": is_true("is_oblique"), "then": keys(OBLIQUE), "else": one_feature}
    node: dict[str, Any] = NODE.json_schema() | {
        "if": is_true("is_leaf"),
        "then": keys(LEAF) | answers,
        "else": split,
    }
    document: dict[str, Any] = DOCUMENT.json_schema() | {"title": "treesmith tree"}
    document["$defs"]["Node"] = node
    for owner, key in ((document, "tree"), (node, "left"), (node, "right")):
        owner["properties"][key] = {"$ref": "#/$defs/Node"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **document}


if __name__ == "__main__":
    print(json.dumps(published_schema(), indent=2))
