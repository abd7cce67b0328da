"""A JSON tree's keys, and the check of their types. Run as a module, this prints the JSON Schema."""

import json
from typing import Annotated, Any, Literal, NamedTuple, Required, TypeVar

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    JsonValue,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    with_config,
)
from pydantic_core import ErrorDetails, core_schema
from typing_extensions import TypedDict

from treesmith.data.schema import CategoryType, Kind
from treesmith.formats.handwritten import MAX_WRITTEN_FEATURES, shown, suggestion
from treesmith.formats.json.labels import LABEL_READERS
from treesmith.formats.json.text import Repeated
from treesmith.tree.splits import ByKind
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE

FORMAT_VERSION = 3  # the newest; `version_of` says which models need it
MAX_STORED_CLASSES = 100_000

Checked = TypeVar("Checked")

_LINEAR_LEAF_KEYS = ("leaf_coef", "leaf_intercept", "leaf_n_coef", "leaf_n_models")
_MAX_PARAM_DEPTH = 32
# What a value should have been, by the type of pydantic's error. The error's context fills the braces.
_EXPECTED = {
    "expecting": "{what}",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "string_type": "text",
    "string_pattern_mismatch": "text that matches the pattern '{pattern}'",
    "list_type": "a list",
    "dict_type": "an object",
    "literal_error": "{expected}",
    "too_short": "of length {min_length} or more",
    "greater_than_equal": "greater than or equal to {ge:.15g}",
    "less_than_equal": "less than or equal to {le}",
    "less_than": "less than {lt}",
}

STRICT = with_config(ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))


def _expecting(what: str) -> GetPydanticSchema:
    """One complaint for a value that fits no branch of a union, in place of one for each branch."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(
            handler(source), "expecting", custom_error_message="{what}", custom_error_context={"what": what}
        )
    )


def _about(description: str, **constraints: Any) -> Any:
    return Field(description=description, **constraints)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


_AS_INTEGER = BeforeValidator(_whole)  # JSON does not tell 2.0 from 2
NonFinite = Literal["NaN", "Infinity", "-Infinity"]
AnyNumber = Annotated[float | NonFinite, _expecting('a finite number, or "NaN", "Infinity" or "-Infinity"')]
Numbers = Annotated[list[AnyNumber], Field(min_length=1)]
JsonName = Annotated[str | int, _expecting("text or a whole number"), _AS_INTEGER]
Label = Annotated[str | bool | int | float, _expecting("text, a finite number, true or false")]
SpelledFloat = dict[Literal["$float"], NonFinite]
CategoryName = Annotated[Label | Annotated[SpelledFloat, Field(min_length=1)], _expecting("text or a number")]
Threshold = Annotated[float | str, _expecting("a finite number or an ISO date")]
Probabilities = Annotated[
    list[float] | dict[str, float], _expecting("finite numbers, in a list or by class label")
]
Ignored = Annotated[JsonValue, _about("A training setting of obliquetree's, which changes no prediction.")]
# Nodes are validated one at a time, so that the depth of a tree costs no recursion.
Child = Annotated[Any, WithJsonSchema({"type": "object"})]


@STRICT
class Params(TypedDict, total=False):
    """Everything in a model but its trees."""

    format_version: Annotated[
        int, _about("The version of treesmith's extra keys.", ge=1, le=FORMAT_VERSION), _AS_INTEGER
    ]
    task: Required[Annotated[bool, _about("true for regression, false for classification.")]]
    n_classes: Required[Annotated[int, _about("1 for regression.", ge=1, le=MAX_STORED_CLASSES), _AS_INTEGER]]
    n_features: Required[
        Annotated[int, _about("The number of input columns.", ge=1, le=MAX_WRITTEN_FEATURES), _AS_INTEGER]
    ]
    feature_names: Annotated[list[JsonName], _about("A name for each column.")]
    feature_kinds: Annotated[dict[str, Kind], _about("By feature. A column is a number unless listed.")]
    category_names: Annotated[dict[str, list[CategoryName]], _about("By feature, all of its categories.")]
    ordered_categories: Annotated[
        dict[str, bool], _about("By feature, true if its category_names run from the lowest to the highest.")
    ]
    unlisted_categories: Annotated[
        dict[str, CategoryType],
        _about("By feature, what its categories are, if category_names has only those that splits name."),
    ]
    time_zones: Annotated[dict[str, str], _about("By feature, the time zone of a date column.")]
    class_labels: Annotated[list[Label], _about("A label for each class. The default is 0, 1, 2...")]
    class_dtype: Annotated[
        str,
        _about(
            "The type of the labels: NumPy's, or a Python one whose labels are written as text.",
            pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64)|str|object|datetime64\[[A-Za-z]{1,2}\]|"
            rf"{'|'.join(LABEL_READERS)})$",
        ),
    ]
    actions: Annotated[
        list[Label],
        _about("What a classifier answers, if not its classes.", min_length=1, max_length=MAX_STORED_CLASSES),
    ]
    target: Annotated[JsonName, _about("The name of what is predicted.")]
    targets: Annotated[
        list[JsonName | None],
        _about(
            "A regressor's several targets: their names, or nulls.",
            min_length=2,
            max_length=MAX_STORED_CLASSES,
        ),
    ]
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
class JsonNode(TypedDict, total=False):
    """A leaf, or a split with its two children."""

    is_leaf: Required[bool]
    is_oblique: bool
    feature_idx: Annotated[JsonName, _about("The feature's index from 0, or its name.")]
    threshold: Annotated[Threshold, _about("A row goes left if its value or sum is at most this.")]
    category_left: Annotated[list[CategoryName], _about("The categories that go left, by code or name.")]
    missing_go_left: Annotated[bool, _about("The default is true; at an oblique split it is always false.")]
    features: Annotated[
        list[JsonName], _about("An oblique split's features, by index or name.", min_length=1)
    ]
    weights: Annotated[list[float], _about("A weight for each of the features.", min_length=1)]
    left: Child
    right: Child
    value: Annotated[float, _about("The probability of the second class, or the regression value.")]
    values: Annotated[Probabilities, _about("The probability of each class.")]
    label: Annotated[Label, _about("The answer, despite scores. A class alone has probability 1.")]
    scores: Annotated[Numbers, _about("A metric's score for each class or action. The largest wins.")]
    exported_values: Annotated[list[float], _about("The probabilities at export. Edit value or values.")]
    other_values: Annotated[Numbers, _about("A regressor's further outputs, after value.")]
    mean: Annotated[AnyNumber, _about("The mean of the target, where value is something else.")]
    other_means: Annotated[Numbers, _about("The means of the further targets, after mean.")]
    unclipped: Annotated[Numbers, _about("The rows' own shares or mean, if clipped or calibrated since.")]
    errors: Annotated[Numbers, _about("The standard errors of the scores or regression values.")]
    n_samples: Annotated[float, _about("The number of training rows.", ge=0)]
    total_weight: Annotated[AnyNumber, _about("Their weight. The default is n_samples.")]
    impurity: Annotated[float, _about("The metric on those rows.")]
    infinite_impurity: Annotated[NonFinite, _about("Takes the place of an impurity that is not finite.")]
    delta: Annotated[AnyNumber, _about("What the split gained on the metric.")]
    gain: Annotated[AnyNumber, _about("The delta as a total, which adds up over the tree.")]
    split_order: Annotated[int, _about("Keeps the node indices that apply returns.", ge=0), _AS_INTEGER]


Document = STRICT(
    TypedDict(  # type: ignore[operator]
        "Document",
        {"$schema": str, "params": Required[Params], "tree": Required[Child], "_fit": bool},
        total=False,
    )
)

DOCUMENT: TypeAdapter[Any] = TypeAdapter(Document)
JSON_NODE = TypeAdapter(JsonNode)


class RoutingKeys(NamedTuple):
    """Which of the keys that route rows a kind of node needs, and which it must not have."""

    description: str
    required: tuple[str, ...]
    forbidden: frozenset[str]


def _keys(description: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> RoutingKeys:
    routing = {"feature_idx", "threshold", "category_left", "features", "weights", "left", "right"}
    return RoutingKeys(description, required, frozenset(routing.difference(required, optional)))


ROUTING_KEYS = ByKind(
    "the JSON format",
    {
        LEAF: _keys("a leaf", ()),
        AXIS: _keys(
            "a split with no category_left or is_oblique", ("feature_idx", "threshold", "left", "right")
        ),
        CATEGORY: _keys(
            "a category split", ("feature_idx", "category_left", "left", "right"), ("threshold",)
        ),
        OBLIQUE: _keys("an oblique split", ("features", "weights", "threshold", "left", "right")),
    },
)


def kind_of(node: JsonNode) -> int:
    """The format marks every kind but AXIS by a key. Unknown keys have been refused by now."""
    if node["is_leaf"]:
        return LEAF
    return OBLIQUE if node.get("is_oblique") else CATEGORY if "category_left" in node else AXIS


def checked(adapter: TypeAdapter[Checked], value: Any) -> Checked:
    try:
        return adapter.validator.validate_python(value)
    except ValidationError:
        pass  # perhaps only for holding NumPy values or tuples, which are too rare to look for first
    try:
        if isinstance(value, dict):
            is_child = {"tree", "left", "right"}.__contains__
            value = {key: item if is_child(key) else plain(item) for key, item in value.items()}
        return adapter.validate_python(value)
    except ValidationError as error:
        faults = error.errors()
    # A misspelt key is also a missing one, and is the better thing to report.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    raise ValueError(_describe(fault, adapter is DOCUMENT)) from None


def plain(value: Any, depth: int = 0) -> Any:
    """The same data in Python's own numbers, lists and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > _MAX_PARAM_DEPTH:
        raise ValueError(f"a value contains itself, or is nested more than {_MAX_PARAM_DEPTH} levels deep")
    if isinstance(value, dict):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    return [plain(item, depth + 1) for item in value]


def _describe(fault: ErrorDetails, is_document: bool) -> str:
    path, found = list(fault["loc"]), fault["input"]
    in_params = len(path) > 1 and path[0] == "params"
    place, steps = ("params: ", path[1:]) if in_params else ("", path)
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:200]
    if isinstance(found, Repeated):
        return f"{place}{key} is given twice"
    if fault["type"] == "missing":
        return f"{place}{key} is missing"
    if fault["type"] == "extra_forbidden":
        if key in _LINEAR_LEAF_KEYS:
            return "leaf_coef and its companions make a linear leaf, which treesmith does not support"
        if is_document and not in_params:
            return f"unknown key {shown(key)} at the top; a tree file has the keys 'params' and 'tree'"
        known = (Params if in_params else JsonNode).__annotations__
        return f"{place}unknown key {shown(key)}{suggestion(key, known)}"
    if isinstance(found, dict) and (twice := [k for k, item in found.items() if isinstance(item, Repeated)]):
        return f"{place}{key} has {shown(twice[0])} twice"
    start = f"{place}{key or 'the content'} is {shown(found)}"
    if fault["type"] in _EXPECTED:
        return f"{start}, but it should be {_EXPECTED[fault['type']].format_map(fault.get('ctx', {}))}"
    return f"{start}, which is not allowed: {fault['msg']}"


def check_version(version: object) -> None:
    """Call this before any other check, since a later version may have keys that this one does not know."""
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(
            f"the format version is {shown(version)}, and this treesmith reads up to version "
            f"{FORMAT_VERSION}; upgrade treesmith to open it"
        )


def published_schema() -> dict[str, Any]:
    """The JSON Schema, for editors. Rules that tie one key to another's value are the loader's alone."""

    def is_true(key: str) -> dict[str, Any]:
        return {"required": [key], "properties": {key: {"const": True}}}

    def keys(kind: int) -> dict[str, Any]:
        _, required, forbidden = ROUTING_KEYS[kind]
        return {"required": list(required), "properties": dict.fromkeys(sorted(forbidden), False)}

    answers = {"anyOf": [{"required": [key]} for key in ("value", "values", "label")]}
    one_feature = {"if": {"required": ["category_left"]}, "then": keys(CATEGORY), "else": keys(AXIS)}
    split = {"if": is_true("is_oblique"), "then": keys(OBLIQUE), "else": one_feature}
    node: dict[str, Any] = JSON_NODE.json_schema() | {
        "title": "Node",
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
