"""JSON text as people write it: with comments, trailing commas and byte-order marks."""

import json
import re
import sys
from itertools import accumulate
from typing import Any

import rapidjson

MAX_BYTES = 2**30
MAX_DEPTH = 900  # splits between the root and a leaf; Python's JSON parsers stop near 1,000 levels
TOO_DEEP = f"the nesting is deeper than the limit of {MAX_DEPTH} levels"

_SAFE_RECURSION_LIMIT = 5000
_BRACKET_OR_SKIPPED = re.compile(rb'"(?:[^"\\]|\\.)*+"?|//[^\n]*+|/\*.*?(?:\*/|\Z)|([\[\]{}])', re.DOTALL)


class Repeated:
    """Stands for the value of a key that an object has twice, so that validation can say where it is."""


class _Decoder(rapidjson.Decoder):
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
    if len(data) > MAX_BYTES:
        raise ValueError(f"the JSON is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; a tree file is JSON, saved as UTF-8") from None
    _guard_stack(text)
    try:
        return _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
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
            raise ValueError(TOO_DEEP)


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
