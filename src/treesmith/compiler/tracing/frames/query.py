"""The expressions that a DataFrame's `query` and `eval` take as text."""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.inspection import users_frame

_VARIABLE = "__variable__"  # in place of the @ before a name of the caller's
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Not: operator.invert,
    ast.Invert: operator.invert,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda a, b: a.isin(b),
    ast.NotIn: lambda a, b: ~a.isin(b),
}


def evaluated(expression: str, column: Callable[[str], Any]) -> Any:
    """In pandas' expressions, & and | bind as loosely as `and` and `or`."""
    caller = users_frame()

    def is_intact(text: str) -> bool:
        """False for a string that held one of the signs which are replaced below."""
        return repr(text).strip("'") in expression

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant) if not isinstance(constant, str) or is_intact(constant):
                return constant
            case ast.Name(name) if name.startswith(_VARIABLE) and caller is not None:
                name = name.removeprefix(_VARIABLE)
                return caller.f_locals[name] if name in caller.f_locals else caller.f_globals[name]
            case ast.Name(name):
                return column(name)
            case ast.Attribute(owner, name):
                return getattr(value(owner), name)
            case ast.List(items) | ast.Tuple(items):
                return list(map(value, items))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(a, op, b):
                return _OPERATORS[type(op)](value(a), value(b))
            case ast.BoolOp(op, parts):
                return reduce(_OPERATORS[type(op)], map(value, parts))
            case ast.Compare(first, ops, others):
                tests = zip(ops, [first, *others], others, strict=False)
                return reduce(operator.and_, (_OPERATORS[type(op)](value(a), value(b)) for op, a, b in tests))
        raise Untraceable(f"the expression {expression!r} is not compiled")

    source = expression.replace("&", " and ").replace("|", " or ").replace("@", _VARIABLE)
    return value(ast.parse(source.strip(), mode="eval").body)
