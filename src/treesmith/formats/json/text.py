"""JSON as people write it, with comments and trailing commas, and the limits on its size and nesting."""

import json
import re
import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import rapidjson

from treesmith.formats.handwritten import MAX_WRITTEN_NODES

MAX_JSON_BYTES = 2**30
MAX_JSON_DEPTH = 900  # splits between the root and a leaf; Python's JSON parsers stop near 1,000 levels
_TOO_DEEP = f"the nesting is deeper than the limit of {MAX_JSON_DEPTH} levels"

_CHILD_KEYS = ("left", "right")
_SAFE_RECURSION_LIMIT = 5000
_BRACKET_OR_SKIPPED = re.compile(rb'"(?:[^"\\]|\\.)*+"?|//[^\n]*+|/\*.*?(?:\*/|\Z)|([\[\]{}])', re.DOTALL)


class Repeated:
    """Stands for the value of a key that an object has twice, so that validation can say where it is."""


class _Decoder(rapidjson.Decoder):
    """Collects an object as a list of pairs, in order to notice a key that it has twice."""

    def start_object(self) -> list:
        return []

    def end_object(self, pairs: list) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) < len(pairs):
            result = {}
            for key, value in pairs:
                result[key] = Repeated() if key in result else value
        return result


def parse(data: bytes) -> Any:
    if len(data) > MAX_JSON_BYTES:
        raise ValueError(f"the JSON is larger than the limit of {MAX_JSON_BYTES:,} bytes")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; a tree file is JSON, saved as UTF-8") from None
    _guard_stack(text)
    try:
        return _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(_with_line(str(error), text)) from None


def serialise(document: Any, indent: int | None = None) -> bytes:
    """Strict JSON, which any parser reads."""
    lists_on_one_line: dict[str, Any] = {"write_mode": rapidjson.WM_SINGLE_LINE_ARRAY} if indent else {}
    try:
        text = rapidjson.dumps(
            document, indent=indent, ensure_ascii=False, allow_nan=False, **lists_on_one_line
        )
    except RecursionError:
        raise ValueError("The tree is too deep for JSON; save(model, 'model.npz') takes any depth.") from None
    return text.encode() + b"\n"


def _guard_stack(text: str) -> None:
    """The parser recurses in C up to Python's recursion limit, which may have been set past the stack."""
    if sys.getrecursionlimit() > _SAFE_RECURSION_LIMIT:
        brackets = b"".join(_BRACKET_OR_SKIPPED.findall(text.encode(errors="replace")))
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > _SAFE_RECURSION_LIMIT for depth in depths):
            raise ValueError(_TOO_DEEP)


def _with_line(message: str, text: str) -> str:
    """Turn the parser's offset in bytes into what an editor shows."""
    found = re.fullmatch(r"Parse error at offset (\d+): (.*?)\.?", message)
    if found is None:
        return f"this is not valid JSON: {message}"
    before = text.encode()[: int(found[1])].decode(errors="ignore")
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    rest = text[len(before) :][:30].partition("\n")[0].strip()
    where = f"at {rest!r}" if rest else "where the file ends" if len(before) == len(text) else "here"
    return f"line {line}, column {column}: this is not valid JSON {where}. {found[2]}"


def _place(turns: Sequence[str]) -> str:
    """The keys that lead to a node, such as tree.left.right."""
    if len(turns) > 60:
        turns = [*turns[:20], f"({len(turns) - 40} more)", *turns[-20:]]
    return ".".join(["tree", *turns])


def place_of(node: int, left: Sequence[int]) -> str:
    """The place of a node, from the left child of each node before it."""
    turns = []
    for parent in range(min(node, len(left)) - 1, -1, -1):
        if left[parent] >= 0 and node - left[parent] in (0, 1):
            turns.append(_CHILD_KEYS[node - left[parent]])
            node = parent
    return _place(turns[::-1])


def count_nodes(root: Any) -> int:
    """Count the nodes, refusing a tree that contains itself or is past the limits.

    A dict may use one subtree in many places. Each is measured once, so a vast tree is refused at once.
    """
    if not isinstance(root, dict):
        return 1
    measured: dict[int, tuple[int, int]] = {}  # the size and height of each finished subtree, by its id
    path = [root]
    ancestors = {id(root)}
    while path:
        node = path[-1]
        size, height = 1, 0
        for side in _CHILD_KEYS:
            child = node.get(side)
            if isinstance(child, Repeated):
                raise ValueError(f"{_place_in(path)}: {side} is given twice")
            if not isinstance(child, dict):
                continue
            if id(child) in ancestors:
                raise ValueError(f"{_place_in([*path, child])}: this node contains itself")
            if id(child) not in measured:
                path.append(child)
                ancestors.add(id(child))
                break
            child_size, child_height = measured[id(child)]
            size, height = size + child_size, max(height, child_height + 1)
        else:
            measured[id(node)] = size, height
            ancestors.remove(id(path.pop()))
        if height > MAX_JSON_DEPTH or len(path) > MAX_JSON_DEPTH + 1:
            raise ValueError(f"tree: {_TOO_DEEP}")
        if size > MAX_WRITTEN_NODES:
            raise ValueError(f"tree: there are more nodes than the limit of {MAX_WRITTEN_NODES:,}")
    return measured[id(root)][0]


def _place_in(path: list[dict]) -> str:
    return _place([_CHILD_KEYS[parent.get("left") is not child] for parent, child in pairwise(path)])
