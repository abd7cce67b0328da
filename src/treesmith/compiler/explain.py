"""A formula as text."""

from collections import Counter

from treesmith.compiler.codegen.assembly import Assembly, blocks_in
from treesmith.compiler.ir.graph import Node, reachable
from treesmith.compiler.ir.operations import OPERATIONS, OVER_LABELS
from treesmith.compiler.statistics.columns import Column

LONGEST_INLINE = 60


class Explanation:
    """How a metric runs. It holds no rows, is written only when printed, and is pickled as plain text."""

    def __init__(self, name: str, assembly: Assembly | None, reasons: dict[str, str]) -> None:
        self._name, self._assembly, self._reasons = name, assembly, reasons

    def __str__(self) -> str:
        if self._assembly is None:
            why = self._reasons["compute_delta"]
            return f"{self._name} runs as Python, which is much slower, because {why}."
        lines = [f"{self._name} is compiled.", _formula_text(self._assembly)]
        for method, why in self._reasons.items():
            lines.append(f"{method} runs as Python, once for each node, because {why}.")
        return "\n".join(lines)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def _formula_text(assembly: Assembly) -> str:
    delta, columns = assembly.delta, assembly.columns[: assembly.blank.delta.n_columns]
    block = next(iter(blocks_in([delta])), None)
    names = {column: "n" if slot == 0 else f"s{slot}" for slot, column in enumerate(columns)}
    lines = ["Sums over the rows on the left, on the right, or in the whole node:"]
    lines += [f"  {name} = sum of {_column_text(column)}" for column, name in names.items()]
    if block is not None:
        source = _bare(_row_text(block.source))
        lines.append(f"  c = {names[block.column]} for each of the {len(block.labels)} values of {source}")
    lines.append("Formula:")
    steps = reachable([delta])
    uses = Counter(arg for node in steps for arg in node.args)
    texts: dict[Node, str] = {}
    n_header_lines = len(lines)
    for node in steps:
        texts[node] = _step_text(node, [texts[arg] for arg in node.args], names)
        if node.args and node is not delta and len(texts[node]) > (LONGEST_INLINE if uses[node] == 1 else 16):
            name = f"t{len(lines) - n_header_lines + 1}"
            lines.append(f"  {name} = {_bare(texts[node])}")
            texts[node] = name
    return "\n".join([*lines, f"  delta = {_bare(texts[delta])}"])


def _step_text(node: Node, args: list[str], names: dict[Column, str]) -> str:
    if node.op in OVER_LABELS:
        return f"{node.op.removeprefix('label_')}({_bare(args[0])})"
    if node.args:
        return OPERATIONS[node.op].text.format(*args)
    if node.op == "constant":
        return str(bool(node.detail)) if node.is_bool else f"{node.detail:.12g}"
    if node.op in ("sum", "count", "squares", "entropy"):
        side, what = node.detail
        texts = {"count": "c_{0}", "squares": "sum(c_{0} ** 2)", "entropy": "sum(c_{0} * log(c_{0}))"}
        return f"{names[what]}_{side}" if node.op == "sum" else texts[node.op].format(side)
    if node.op == "centre":
        return f"centre({_bare(_row_text(node.detail))})"
    return {"data": f"data[:, {node.detail}]", "labels": "per_label", "y": "y"}[node.op]


def _row_text(root: Node) -> str:
    texts: dict[Node, str] = {}
    for node in reachable([root]):
        text = _step_text(node, [texts[arg] for arg in node.args], {})
        texts[node] = text if len(text) < 400 else "(...)"
    return texts[root]


def _column_text(column: Column) -> str:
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
