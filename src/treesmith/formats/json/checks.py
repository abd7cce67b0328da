"""Validate a JSON value against the schema, and word what is wrong with it."""

import reprlib
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from treesmith.formats.json.names import suggestion
from treesmith.formats.json.schema import DOCUMENT, Node, Params
from treesmith.formats.json.text import Repeated

Checked = TypeVar("Checked")

_LINEAR_LEAF_KEYS = ("leaf_coef", "leaf_intercept", "leaf_n_coef", "leaf_n_models")
_DEEPEST_PARAM = 32
_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxlist, _SHORT.maxstring = 1, 12, 60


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
    raise ValueError(_describe(fault, adapter)) from None


def plain(value: Any, depth: int = 0) -> Any:
    """The same data in Python's own numbers, lists and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > _DEEPEST_PARAM:
        raise ValueError(f"a value contains itself, or is nested more than {_DEEPEST_PARAM} levels deep")
    if isinstance(value, dict):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    return [plain(item, depth + 1) for item in value]


def shown(value: Any) -> str:
    """A value as a message quotes it: short, whatever it holds."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    return _SHORT.repr(value)


def _describe(fault: ErrorDetails, adapter: TypeAdapter) -> str:
    path, found = list(fault["loc"]), fault["input"]
    in_params = len(path) > 1 and path[0] == "params"
    place = "params: " if in_params else ""
    steps = path[in_params:]
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:200]
    if isinstance(found, Repeated):
        return f"{place}{key} is given twice"
    if fault["type"] == "missing":
        return f"{place}{key} is missing"
    if fault["type"] == "extra_forbidden":
        if key in _LINEAR_LEAF_KEYS:
            return "leaf_coef and its companions make a linear leaf, which treesmith does not support"
        known = Params.__annotations__ if in_params else Node.__annotations__
        if adapter is DOCUMENT and not in_params:
            return f"unknown key {shown(key)} at the top; a tree file has the keys 'params' and 'tree'"
        return f"{place}unknown key {shown(key)}{suggestion(key, known)}"
    if isinstance(found, dict) and (twice := [k for k, item in found.items() if isinstance(item, Repeated)]):
        return f"{place}{key} has {shown(twice[0])} twice"
    wanted = fault["msg"].replace("Input should", "it should").replace("a valid dictionary", "an object")
    wanted = wanted.replace("a valid boolean", "true or false").replace("a valid integer", "a whole number")
    wanted = wanted.replace(" after validation", "")
    return f"{place}{key or 'the content'} is {shown(found)}, but {wanted[0].lower()}{wanted[1:]}"


def check_version(version: Any, newest: int) -> None:
    """Come before any other check, since a later version may have keys that this one does not know."""
    if type(version) is int and version > newest:
        raise ValueError(
            f"the format version is {shown(version)}, and this treesmith reads up to version {newest}; "
            "upgrade treesmith to open it"
        )
