"""Words a refusal for the user: what stopped the trace, at which call of theirs, and what to do about it."""

import ast
import itertools
import linecache
import re
from types import FunctionType, TracebackType

from treesmith.compiler.tracing.inspection import LIBRARIES, TracedGlobals, is_stand_in

MAX_QUOTED = 60  # characters of the user's code
_IN_NUMPY = (
    "Write that step in NumPy. If it does not depend on the group, compute it in `prepare`, as a column."
)
# The advice for a reason that matches. The first match counts.
_ADVICE = {
    "random numbers|different results": "Draw any random numbers in `prepare`, as a column.",
    "stores `": "Use a local variable, or set the attribute in `__init__` or `prepare`.",
    "it raises|`math` fails": "Test for such a group first, and return NaN or a number for it.",
    "computes in|overflows|too large": "Pass `metric_data` as float64, and leave it so.",
    "a list or a set|a set or a Counter": "Use NumPy arrays and `np.unique`.",
    "too many ways|loops on": "Replace `if` by `np.where`, and give each loop a fixed number of passes.",
    "infinite or NaN": "Leave those rows out with a mask, or fill them in `prepare`.",
    "writes into its arguments": "Work on a copy.",
    "mannwhitneyu": "Pass method='asymptotic', or use the test's statistic.",
    "p-value": "Use the test's statistic.",
    "argument": "Leave the argument out, or write that step in NumPy.",
    "compiled|real value|not a sum|cannot be traced|tracing met": _IN_NUMPY,
}


def advice_for(reason: str) -> str:
    cause = re.split(r", at `| \(.*, line \d+\)$", reason)[0]
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, cause)), "")


def worded(refusal: BaseException, place_of_method: str) -> str:
    """The reason, with the code and the line of the metric that was running."""
    reason = str(refusal) or "it cannot be traced"
    step = _last_step_of_metric(refusal)
    if step is None:
        return f"{reason} ({place_of_method})"
    code, place = _source_at(step), f"{step.tb_frame.f_code.co_filename}, line {step.tb_lineno}"
    # What a library does with a stand-in array means nothing to the user, who only called it.
    if function := _library_function_entered(step):
        return f"`{_callee(code) or function}` is not compiled ({place})"
    quoted = code if len(code) <= MAX_QUOTED else code[:MAX_QUOTED] + "..."
    return f"{reason}, at `{quoted}` ({place})" if code else f"{reason} ({place})"


def _last_step_of_metric(error: BaseException) -> TracebackType | None:
    last, step = None, error.__traceback__
    while step is not None:
        names = step.tb_frame.f_globals
        module = names.get("__name__")
        if (
            isinstance(names, TracedGlobals)
            and module != "treesmith.metrics.base"
            and not is_stand_in(module)
        ):
            last = step
        step = step.tb_next
    return (error.__cause__ and _last_step_of_metric(error.__cause__)) or last


def _library_function_entered(step: TracebackType) -> str | None:
    """The library function that this step ran as it is, having no rule or stand-in for it."""
    inner = step.tb_next
    go_betweens = f"{__package__}.proxies", "numpy.lib.mixins"  # the second passes on an operator
    while inner is not None and inner.tb_frame.f_globals.get("__name__") in go_betweens:
        inner = inner.tb_next
    library = inner and str(inner.tb_frame.f_globals.get("__name__")).partition(".")[0]
    if inner is None or library not in LIBRARIES:
        return None
    # A decorator's frame has another name, but it holds the function.
    held = [value.__name__ for value in inner.tb_frame.f_locals.values() if type(value) is FunctionType]
    names = [inner.tb_frame.f_code.co_name, *held]
    return next((name for name in names if name in step.tb_frame.f_code.co_names), library)


def _source_at(step: TracebackType) -> str:
    """The expression that was running, on one line. It is empty if the source cannot be had."""
    code = step.tb_frame.f_code
    first, last, start, stop = next(itertools.islice(code.co_positions(), step.tb_lasti // 2, None))
    if first is None or last is None or start is None:
        return ""
    lines = [linecache.getline(code.co_filename, number).encode() for number in range(first, last + 1)]
    lines[-1] = lines[-1][:stop]
    return " ".join(b"".join(lines)[start:].decode(errors="ignore").split())


def _callee(code: str) -> str | None:
    try:
        expression = ast.parse(code, mode="eval").body
    except SyntaxError:
        return None
    return ast.unparse(expression.func) if isinstance(expression, ast.Call) else None
