"""Rewrites a function's loops so that each pass is a call, whose branches can be joined before the next.

Without this, a loop over 26 classes with one `if` has 2**26 paths. It needs the function's source; code that
has none is traced as it stands, which serves for a few classes.
"""

import ast
import linecache
import types
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from treesmith.compiler.tracing.inspection import codes_in, has_loop

_CONSUMERS = {"sum", "fsum", "max", "min", "any", "all", "list", "dict", "set"}
_PLAIN_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.If, ast.For, ast.Continue, ast.Pass)


def with_traceable_loops(code: types.CodeType, namespace: dict[str, Any]) -> types.CodeType:
    if not has_loop(code):
        return code
    return _rewritten(code, "".join(linecache.getlines(code.co_filename, namespace)), code.co_filename)


@lru_cache(maxsize=256)
def _rewritten(code: types.CodeType, source: str, filename: str) -> types.CodeType:
    """The file may have changed since its import, so the source is used only if it gives the same code."""
    try:
        body = ast.parse(source).body
    except SyntaxError:
        return code
    enclosing = [statement for statement in body if code.co_firstlineno <= (statement.end_lineno or 0)][:1]
    imports = [statement for statement in body if isinstance(statement, ast.Import | ast.ImportFrom)]
    for context in (imports, []):  # a notebook compiles each statement alone, which changes how it calls
        module = ast.Module([*context, *enclosing], [])
        if _namesakes(code, module, filename) == [code]:
            module = ast.fix_missing_locations(_Rewriter().visit(module))
            rewritten = _namesakes(code, module, filename)[0]
            return rewritten if rewritten.co_freevars == code.co_freevars else code
    return code


def _namesakes(code: types.CodeType, module: ast.Module, filename: str) -> list[types.CodeType]:
    compiled = compile(module, filename, "exec", dont_inherit=True)
    place = code.co_qualname, code.co_firstlineno
    return [inner for inner in codes_in(compiled) if (inner.co_qualname, inner.co_firstlineno) == place]


def _names(nodes: Iterable[ast.AST], context: type) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _parsed(text: str, place: ast.AST) -> Any:
    statements = ast.parse(text).body
    for node in (node for statement in statements for node in ast.walk(statement)):
        ast.copy_location(node, place)
    return statements


def _root(node: ast.AST) -> str:
    """The name at the start of `a[i].setdefault(j, [])`, if it starts with one."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _fills(node: ast.AST) -> bool:
    """Whether this is `a[i] = ...` or a statement such as `a.append(...)`."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return getattr(node.value.func, "attr", None) in ("append", "setdefault")
    return isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)


def _filled(node: ast.AST) -> set[str]:
    return {_root(part.value) for part in ast.walk(node) if _fills(part)}  # type: ignore[attr-defined]


def _private_names(function: ast.FunctionDef) -> set[str]:
    """The names that only ever hold a new object, and that are not copied to another name."""
    new: set[str] = set()
    others = {argument.arg for argument in function.args.args}
    for node in ast.walk(function):
        if isinstance(node, ast.For):
            others |= _names(ast.walk(node.target), ast.Store)
        if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
            continue
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        pairs = [(target, node.value) for target in targets]
        if isinstance(targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = list(zip(targets[0].elts, node.value.elts, strict=False))
        for target, value in pairs:
            is_new = len(targets) == 1 and not isinstance(value, ast.Name | ast.Subscript | ast.Attribute)
            is_new &= getattr(getattr(value, "func", None), "attr", None) not in ("get", "setdefault")
            (new if is_new else others).update(_names(ast.walk(target), ast.Store))
            others |= {value.id} if isinstance(value, ast.Name) else set()
    return new - others


def _can_move(node: ast.AST, private: Iterable[str] = ()) -> bool:
    """Whether code means the same inside a function of its own, and changes only what is its own."""
    if not _filled(node) <= set(private):
        return False
    for part in ast.walk(node):
        if _fills(part):
            continue
        stores_inside = isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)
        if stores_inside or isinstance(part, ast.Yield | ast.YieldFrom | ast.Await):
            return False
        if isinstance(part, ast.stmt) and not isinstance(part, _PLAIN_STATEMENTS):
            return False
        if (isinstance(part, ast.For) and part.orelse) or getattr(part, "id", None) == "super":
            return False
    return True


def _as_key(part: ast.expr) -> ast.expr:
    if isinstance(part, ast.Slice | ast.Starred):
        return part
    call = _parsed("__loops__.key(None)", part)[0].value
    call.args[0] = part
    return call


class _Rewriter(ast.NodeTransformer):
    """Turns loops into calls of `LoopRunner.fold`, and comprehensions into calls of `LoopRunner.collect`."""

    def __init__(self) -> None:
        self.shared: set[str] | None = None  # the current function's names that other scopes see
        self.carried: list[str] = []  # the names that the current loop assigns
        self.private: set[str] = set()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, inside = self.shared, list(ast.walk(node))[1:]
        scopes = [part for part in inside if isinstance(part, ast.FunctionDef | ast.Lambda)]
        declarations = [part for part in inside if isinstance(part, ast.Global | ast.Nonlocal)]
        self.shared = {name for declaration in declarations for name in declaration.names}
        for scope in scopes:
            bound = _names(ast.walk(scope), ast.Store) | {argument.arg for argument in scope.args.args}
            self.shared |= _names(ast.walk(scope), ast.Load) - bound
        private, self.private = self.private, _private_names(node)
        self.generic_visit(node)
        self.shared, self.private = outer, private
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        outer, self.shared = self.shared, set()
        self.generic_visit(node)
        self.shared = outer
        return node

    def visit_For(self, node: ast.For) -> Any:
        outer, stored = self.carried, _names(ast.walk(node), ast.Store)
        for part in ast.walk(node):  # a comprehension's variable does not outlive it
            if isinstance(part, ast.comprehension):
                others = (inner for inner in ast.walk(node) if inner not in set(ast.walk(part.target)))
                stored -= _names(ast.walk(part.target), ast.Store) - _names(others, ast.Store)
        filled = sorted(_filled(node) & self.private - stored)
        stored |= set(filled)
        moves = self.shared is not None and _can_move(node, self.private) and not stored & self.shared
        self.carried = sorted(stored) if moves else []
        self.generic_visit(node)
        names, self.carried = self.carried, outer
        if not moves:
            return node
        listed = ", ".join(names) + ","
        body, call = _parsed(
            f"def __pass__(__item__, {listed}):\n _ = __item__\n return {listed}\n"
            f"{listed} = __loops__.fold(None, __pass__, locals(), {names}, {filled})",
            node,
        )
        body.body[0].targets = [node.target]
        body.body[1:1] = node.body
        call.value.args[0] = node.iter
        return [body, call]

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if _root(node) in self.private.intersection(self.carried):
            is_tuple = isinstance(node.slice, ast.Tuple)
            parts = list(map(_as_key, node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]))
            node.slice = ast.copy_location(ast.Tuple(parts, ast.Load()), node) if is_tuple else parts[0]
        return node

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        pairs = ast.copy_location(
            ast.ListComp(ast.Tuple([node.key, node.value], ast.Load()), node.generators), node
        )
        call = self.visit_ListComp(pairs)
        if not isinstance(call, ast.Call):
            node.key, node.value = pairs.elt.elts  # type: ignore[attr-defined]
            return node
        call.func.attr = "collect_dict"  # type: ignore[attr-defined]
        return call

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        call = self.visit_ListComp(ast.copy_location(ast.ListComp(node.elt, node.generators), node))
        if not isinstance(call, ast.Call):
            return ast.copy_location(ast.SetComp(call.elt, call.generators), node)  # type: ignore[attr-defined]
        call.func.attr = "collect_set"  # type: ignore[attr-defined]
        return call

    def visit_Continue(self, node: ast.Continue) -> Any:
        return _parsed(f"return {', '.join(self.carried)},", node) if self.carried else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if name in _CONSUMERS and node.args and isinstance(first := node.args[0], ast.GeneratorExp):
            node.args[0] = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
        return self.generic_visit(node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        moves = _can_move(node) and not any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))
        self.generic_visit(node)
        if self.shared is None or len(node.generators) > 1 or not moves:
            return node
        call = _parsed("__loops__.collect(None, lambda __item__: None)", node)[0].value
        (generator,) = node.generators
        call.args[0], generator.iter = generator.iter, _parsed("(__item__,)", node)[0].value
        call.args[1].body = node
        return call
