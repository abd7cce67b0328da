"""A formula as text."""

from collections import Counter

from treesmith.compiler.checks.stable_sorts import TIES_IN_ORDER
from treesmith.compiler.codegen.template import ProgramTemplate, class_counts_in
from treesmith.compiler.ir.graph import Expr, reachable
from treesmith.compiler.ir.operations import FOLDS, OPERATIONS, OVER_CLASSES
from treesmith.compiler.program import MAX_PASS_CUTS
from treesmith.compiler.statistics.columns import SumColumn
from treesmith.compiler.statistics.folds import ROW_LEAVES
from treesmith.compiler.tracing.refusals import advice_for

# A step whose text is longer than this gets a name and a line of its own.
MAX_INLINE_ONCE, MAX_INLINE_REPEATED = 60, 16
EVERY_CUT = "Every cut is tried."
SOME_CUTS = (
    f"Not every cut is tried: of a column that has more than {MAX_PASS_CUTS} at a node, evenly spaced ones "
    "are, and then all those near the best."
)


class Explanation:
    """How a metric runs. It holds no rows, is written only when printed, and is pickled as plain text."""

    def __init__(
        self, name: str, template: ProgramTemplate | None, reasons: dict[str, str], leaves_ties_open: bool
    ) -> None:
        self._name = name
        self._template = template
        self._reasons = reasons
        self._leaves_ties_open = leaves_ties_open

    def __str__(self) -> str:
        if self._template is None:
            why = self._reasons["compute_delta"]
            text = f"{self._name} runs as Python, which is much slower, because {why}."
            return f"{text} {advice_for(why)}".rstrip()
        lines = [f"{self._name} is compiled.", _formula_text(self._template)]
        if self._leaves_ties_open:
            lines.append(TIES_IN_ORDER)
        for method, why in self._reasons.items():
            lines.append(f"{method} runs as Python, once for each node, because {why}.")
        return "\n".join(lines)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def _formula_text(template: ProgramTemplate) -> str:
    delta, columns = template.delta, template.columns[: template.blank.delta.n_columns]
    counted = next(iter(class_counts_in([delta])), None)
    if template.blank.passes:  # its program has more columns, for ordering categories
        read = {step.detail[1] for step in reachable([delta]) if step.op == "sum"}
        columns = [
            column
            for slot, column in enumerate(columns)
            if column in read or slot == 0 or (counted and column == counted.column)
        ]
    names = {column: "n" if slot == 0 else f"s{slot}" for slot, column in enumerate(columns)}
    lines = ["Sums over the rows on the left, on the right, or in the whole node:"]
    lines += [f"  {name} = sum of {_column_text(column)}" for column, name in names.items()]
    if counted is not None:
        source, n_classes = _bare(_row_text(counted.source)), len(counted.labels)
        lines.append(f"  c = {names[counted.column]} for each of the {n_classes} values of {source}")
    if passes := template.blank.passes:
        lines.append(
            "Passes over the rows: `final` is a state after the last row, and `carried` that before each."
        )
        lines.append(EVERY_CUT if passes.tries_every_cut else SOME_CUTS)
    lines.append("Formula:")
    steps = reachable([delta])
    uses = Counter(arg for expr in steps for arg in expr.args)
    texts: dict[Expr, str] = {}
    n_header_lines = len(lines)
    for expr in steps:
        texts[expr] = _step_text(expr, [texts[arg] for arg in expr.args], names)
        longest = MAX_INLINE_ONCE if uses[expr] == 1 else MAX_INLINE_REPEATED
        if expr.args and expr is not delta and len(texts[expr]) > longest:
            name = f"t{len(lines) - n_header_lines + 1}"
            lines.append(f"  {name} = {_bare(texts[expr])}")
            texts[expr] = name
    return "\n".join([*lines, f"  delta = {_bare(texts[delta])}"])


def _step_text(expr: Expr, args: list[str], names: dict[SumColumn, str]) -> str:
    if expr.op in OVER_CLASSES:
        return f"{expr.op.removeprefix('class_')}({_bare(args[0])})"
    if expr.op in FOLDS:
        return _fold_text(expr, [_bare(arg) for arg in args])
    if expr.op in ROW_LEAVES:
        return _row_leaf_text(expr)
    if expr.args:
        return OPERATIONS[expr.op].text.format(*args)
    if expr.op == "constant":
        return str(bool(expr.detail)) if expr.is_bool else f"{expr.detail:.12g}"
    if expr.op in ("sum", "count", "squares", "entropy"):
        side, what = expr.detail
        texts = {"count": "c_{0}", "squares": "sum(c_{0} ** 2)", "entropy": "sum(c_{0} * log(c_{0}))"}
        return f"{names[what]}_{side}" if expr.op == "sum" else texts[expr.op].format(side)
    if expr.op == "sums":
        side, columns = expr.detail
        return f"[{names[columns[0]]}..{names[columns[-1]]}]_{side}"
    if expr.op == "centre":
        return f"centre({_bare(_row_text(expr.detail))})"
    return {"data": f"data[:, {expr.detail}]", "labels": "per_label", "y": "y"}[expr.op]


def _fold_text(fold: Expr, args: list[str]) -> str:
    order, *rest = args
    if fold.op == "kept":
        return f"({rest[0]})"
    if fold.op == "ranked":
        return f"ranked({rest[0]}, weight={rest[1]}, at={rest[2]})"
    half, which = len(rest) // 2, f"[{fold.detail.state}]" if len(rest) > 2 else ""
    return f"{fold.op}(start={', '.join(rest[:half])}; next={', '.join(rest[half:])}; {order}){which}"


def _row_leaf_text(leaf: Expr) -> str:
    if leaf.op == "order":
        if leaf.detail is None:
            return "rows"
        keys = ", ".join(_bare(_row_text(key)) for key in leaf.detail.keys)
        return (f"rows by {keys}" if keys else "rows in order") + ", backwards" * leaf.detail.is_backwards
    if leaf.op == "row":
        return _row_text(leaf.detail)
    name = "is_extra_row" if leaf.op == "extra" else leaf.op
    return f"{name}{leaf.detail or ''}" if leaf.op in ("state", "extra") else name


def _row_text(root: Expr) -> str:
    texts: dict[Expr, str] = {}
    for expr in reachable([root]):
        text = _step_text(expr, [texts[arg] for arg in expr.args], {})
        texts[expr] = text if len(text) < 400 else "(...)"
    return texts[root]


def _column_text(column: SumColumn) -> str:
    parts = [_row_text(column.value)] if column.value.op != "constant" or column.value.detail != 1 else []
    parts += [f"({_row_text(factor)} - centre)" for factor in column.factors]
    condition = f" where {_bare(_row_text(column.mask))}" if column.mask.op != "constant" else ""
    return _bare(" * ".join(parts) or "1") + condition


def _bare(text: str) -> str:
    """Without brackets that enclose it all."""
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text
    return text[1:-1] if text.startswith("(") else text
