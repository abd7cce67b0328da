"""The front end's ES modules as one script, for a page or a widget that can fetch nothing."""

import json
import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import (?:\{[^}]*\}|(\w+)) from "([^"]+)".*;\n', re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)


def asset(path: str) -> str:
    return files("treesmith.views").joinpath("assets", *path.split("/")).read_text(encoding="utf-8")


def bundle(entry: str) -> str:
    """A module after all that it imports. They then share one scope, so their top-level names must differ.

    A default import is a style sheet, and becomes a constant that holds its text.
    """
    sources: dict[str, str] = {}

    def add(path: str) -> None:
        source = asset(path)
        for style_name, relative in _IMPORT.findall(source):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))
            if style_name:
                sources[imported] = f"const {style_name} = {json.dumps(asset(imported))};"
            elif imported not in sources:
                add(imported)
        sources[path] = _NAMED_EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(sources.values())
