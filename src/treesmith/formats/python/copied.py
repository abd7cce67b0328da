"""Treesmith's own code for reading a row, as text that can stand in another module."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from treesmith.data import fields, row_reader, scalars, spelling
from treesmith.formats.python import helpers

_MODULES = (scalars, spelling, fields, row_reader, helpers)  # each comes after those that it imports


class _Definition(NamedTuple):
    """A function, a class or a constant."""

    text: str
    uses: set[str]


def copied_code(names: Iterable[str]) -> tuple[str, str]:
    """The imports, and the definitions, of these names and of all that they use in turn."""
    homes, definitions = _contents()
    needed, pending = set(), set(names)
    while pending:
        needed.add(name := pending.pop())
        if name in definitions:
            pending |= definitions[name].uses - needed
    by_home = defaultdict(list)
    for name in sorted(needed & homes.keys()):
        by_home[homes[name]].append(name)
    imports = [f"import {name}" for name in by_home.pop(None, [])]
    imports += [f"from {home} import {', '.join(by_home[home])}" for home in sorted(by_home, key=str)]
    texts = (definition.text for name, definition in definitions.items() if name in needed)
    return "\n".join(imports), "\n\n\n".join(texts)


@cache
def _contents() -> tuple[dict[str, str | None], dict[str, _Definition]]:
    """Where in the standard library each imported name is from, or None for a module; and the definitions."""
    # The trees use `inf`, and this `cached_property` stands in for that of `runtime/lazy.py`.
    homes: dict[str, str | None] = {"inf": "math", "cached_property": "functools"}
    definitions = {}
    for module in _MODULES:
        source = inspect.getsource(module)
        lines = source.splitlines()
        for node in ast.parse(source).body[1:]:  # all but the docstring
            if isinstance(node, ast.Import | ast.ImportFrom):
                home = getattr(node, "module", None)
                if not str(home).startswith("treesmith."):
                    homes |= {alias.name: home for alias in node.names}
            else:
                first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
                uses = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
                definitions[_name_of(node)] = _Definition("\n".join(lines[first - 1 : node.end_lineno]), uses)
    return homes, definitions


def _name_of(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    return node.name
