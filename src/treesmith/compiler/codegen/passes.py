"""Writes the loops over a group's rows that a formula's folds need, for the rows of an `Arrangement`."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from llvmlite import ir
from llvmlite.ir import Value

from treesmith.compiler.codegen.llvm import DOUBLE, FLAG, INDEX, LANE, Emitter
from treesmith.compiler.ir.graph import CLASS, PER_ROW, STATE, Expr, FoldDetail, reachable
from treesmith.compiler.ir.operations import FOLDS, ROW_FOLDS

SIDES = ir.IntType(16)
PASS_ARGUMENTS = (*(kind.as_pointer() for kind in (DOUBLE, LANE, SIDES, DOUBLE)), INDEX, INDEX, INDEX)
MAX_INLINE_LOGARITHMS = 2

Step = Callable[[list[Value]], list[Value]]  # from some states before a row to the same after it


class _Pass(NamedTuple):
    """A loop in one order. It can use whatever the passes of earlier rounds have found."""

    round: int
    order: Expr


def has_passes(outputs: list[Expr]) -> bool:
    return any(map(_needs_pass, reachable(outputs)))


def _needs_pass(step: Expr) -> bool:
    """A fold without arguments has been computed elsewhere, and is read like a leaf."""
    return step.op in FOLDS and bool(step.args)


def _starts_of(args: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """A fold's arguments are its order, the start of each state, and the update of each."""
    return args[1 : len(args) // 2 + 1]


def _by_recurrence(
    recurrences: Iterable[tuple[Expr, ...]], states: Iterator[Value]
) -> dict[tuple, list[Value]]:
    """Take as many of the states for each recurrence as it carries."""
    return {args: [next(states) for _ in _starts_of(args)] for args in recurrences}


def _is_foreign(step: Expr, order: Expr) -> bool:
    """Whether a row's value comes from a pass in another order, and so must be stored."""
    return step.op in ROW_FOLDS and step.args[0] is not order


def _is_input(step: Expr) -> bool:
    """Whether a row's value is to be written to its record, for the passes of every cut to read."""
    return step.op == "kept" and step.detail.state > 0


class PassWriter:
    """Emits all the values of a whole group that some outputs need, with as few loops as it can."""

    def __init__(self, emitter: Emitter, outputs: list[Expr]) -> None:
        self.emitter = emitter
        self.builder = emitter.builder
        self.steps = reachable(outputs)
        self.records, self.sequences, self.sides, self.stored = emitter.function.args[4:8]
        self.n_rows, self.width, self.stride = emitter.function.args[8:]
        self._rounds: dict[Expr, int] = {}  # the first in which each value can be used
        self._places: dict[Expr, int] = {}  # of the carried values that a pass in another order reads
        self._passes: dict[_Pass, list[Expr]] = {}
        for step in self.steps:
            self._schedule(step)
        emitter.n_stored = len(self._places) * emitter.n_lanes

    def write(self) -> None:
        of_groups = [x for x in self.steps if not x.varies & (PER_ROW | CLASS) and not _needs_pass(x)]
        for now in range(max(self._rounds.values(), default=0) + 1):
            self.emitter.emit_all([step for step in of_groups if self._rounds[step] == now])
            for (its_round, order), folds in self._passes.items():
                if its_round == now:
                    self._write_pass(order, folds)

    def _write_pass(self, order: Expr, folds: list[Expr]) -> None:
        if plain := [fold for fold in folds if fold.op != "ranked"]:
            self._loop(order, plain)
        for fold in folds:
            if fold.op == "ranked":
                self._bisect(fold)

    def _schedule(self, step: Expr) -> None:
        rounds = self._rounds
        rounds[step] = max((rounds[arg] for arg in step.args), default=0)
        if not _needs_pass(step):
            return
        order = step.args[0]
        for other in self._per_row(order, step.args):
            if _is_foreign(other, order):
                rounds[step] = max(rounds[step], rounds[other] + 1)
                if other not in self._places:
                    self._places[other] = len(self._places)
                    self._passes.setdefault(_Pass(rounds[other], other.args[0]), []).append(other)
        # A row's value is computed again in each pass of its own order, unless it is to become an input.
        if step.op not in ROW_FOLDS or _is_input(step):
            self._passes.setdefault(_Pass(rounds[step], order), []).append(step)
            rounds[step] += 1

    def _per_row(self, order: Expr, roots: tuple[Expr, ...] | list[Expr]) -> list[Expr]:
        """What a pass must compute for each row, or fetch from the passes in other orders."""
        own = reachable(roots, lambda step: step.varies & PER_ROW and not _is_foreign(step, order))
        read = [*roots, *(arg for step in own for arg in step.args)]
        fetched = {value for value in read if _is_foreign(value, order)}
        return sorted([*own, *fetched], key=lambda step: step.index)

    def _loop(
        self, order: Expr, folds: list[Expr], starts: tuple[Value, ...] = (), step: Step | None = None
    ) -> list[Value]:
        """One pass for these folds. `step` carries further states, whose last values are returned."""
        emitter, builder, values = self.emitter, self.builder, self.emitter.values
        wanted = [x for fold in folds for x in ([fold] if fold.op in ROW_FOLDS else fold.args)]
        per_row = self._per_row(order, wanted)
        all_folds = [*folds, *(x for x in per_row if x.op == "carried" and x.args[0] is order)]
        recurrences = {fold.args: fold.detail for fold in all_folds if fold.op in ("carried", "final")}
        n_extra_rows = max(fold.detail.n_extra_rows for fold in all_folds)

        def visit(count: Value, states: list[Value]) -> list[Value]:
            row, pending = self._row(order, count, n_extra_rows), iter(states)
            before = _by_recurrence(recurrences, pending)
            self._emit_row(order, row, per_row, before)
            for fold in folds:
                if fold.op in ROW_FOLDS:
                    builder.store(values[fold], self._stored_at(fold, row), align=8)
            after = []
            for args, detail in recurrences.items():
                after += on_own_rows(detail, row, before[args], self._updated(args, before[args]))
            if step:
                further = list(pending)
                after += on_own_rows(folds[0].detail, row, further, step(further))
            return after

        def on_own_rows(detail: FoldDetail, row: Value, olds: list[Value], news: list[Value]) -> list[Value]:
            """A fold's states stay as they are on the extra rows that only other folds visit."""
            if detail.n_extra_rows == n_extra_rows:
                return news
            is_skipped = builder.icmp_signed("<=", row, INDEX(-detail.n_extra_rows))
            return [builder.select(is_skipped, old, new) for old, new in zip(olds, news, strict=True)]

        def goes_on(count: Value, _: list[Value]) -> Value:
            return builder.icmp_signed("<", count, n_visited)

        n_visited = builder.add(self.n_rows, INDEX(n_extra_rows))
        firsts = [values[start] for args in recurrences for start in _starts_of(args)]
        lasts = iter(emitter.repeat([*firsts, *starts], visit, goes_on))
        results = _by_recurrence(recurrences, lasts)
        values.update({fold: results[fold.args][fold.detail.state] for fold in folds if fold.op == "final"})
        return list(lasts)

    def _emit_row(
        self, order: Expr, row: Value, per_row: list[Expr], states: dict[tuple, list[Value]]
    ) -> None:
        """Emit a row's values, but for the updates of the states."""
        emitter, values = self.emitter, self.emitter.values
        emitter.logarithms_to_write_out = MAX_INLINE_LOGARITHMS
        for expr in per_row:
            if expr.varies & STATE or expr.op == "order":
                continue
            if _is_foreign(expr, order):
                values[expr] = self.builder.load(self._stored_at(expr, row), align=8)
            elif expr.op == "kept":
                values[expr] = values[expr.args[1]]
            elif expr.op == "carried":
                values[expr] = states[expr.args][expr.detail.state]
            elif expr.args:
                emitter.emit_all([expr])
            else:
                values[expr] = self._leaf(expr, row)

    def _updated(self, args: tuple[Expr, ...], states: list[Value]) -> list[Value]:
        updates, values = args[len(states) + 1 :], self.emitter.values
        for step in reachable(updates, lambda step: step.varies & STATE):
            if step.args:
                self.emitter.emit_all([step])
            else:
                values[step] = states[step.detail]
        return [values[update] for update in updates]

    def _bisect(self, fold: Expr) -> None:
        """Find a value by its rank without sorting: halve the range, and shrink it to the values inside."""
        emitter, builder, values = self.emitter, self.builder, self.emitter.values
        order, value, weight, place, least, greatest = fold.args
        compare, zero, infinity = emitter.compare, emitter.doubles(0), emitter.doubles(float("inf"))

        def is_open(_: Value, limits: list[Value]) -> Value:
            lanes = builder.bitcast(compare("<", *limits), ir.IntType(emitter.n_lanes))
            return builder.icmp_unsigned("!=", lanes, lanes.type(0))

        def halve(_: Value, limits: list[Value]) -> list[Value]:
            middle = builder.fadd(*(builder.fmul(limit, emitter.doubles(0.5)) for limit in limits))
            middle = builder.select(compare(">", middle, limits[0]), middle, limits[1])

            def divide(states: list[Value]) -> list[Value]:
                (total, low, high), x = states, values[value]
                is_present, is_low = compare(">", values[weight], zero), compare("<", x, middle)
                raises = builder.and_(builder.and_(is_present, is_low), compare(">", x, low))
                lowers = builder.and_(builder.and_(is_present, builder.not_(is_low)), compare("<", x, high))
                total = builder.fadd(total, builder.select(is_low, values[weight], zero))
                return [total, builder.select(raises, x, low), builder.select(lowers, x, high)]

            below, low, high = self._loop(order, [fold], (zero, builder.fneg(infinity), infinity), divide)
            is_above = compare("<" if fold.detail.state else "<=", below, values[place])
            narrowed = builder.select(is_above, high, limits[0]), builder.select(is_above, limits[1], low)
            was_open = compare("<", *limits)
            return [builder.select(was_open, *pair) for pair in zip(narrowed, limits, strict=True)]

        low, high = emitter.repeat([values[least], values[greatest]], halve, is_open)
        values[fold] = builder.select(compare("==", low, high), low, emitter.doubles(float("nan")))

    def _row(self, order: Expr, count: Value, n_extra_rows: int) -> Value:
        """The row that a pass visits after so many others. The extra rows come first in every order."""
        builder, (sequence, is_backwards) = self.builder, order.detail
        row = number = builder.add(count, INDEX(1 - n_extra_rows))
        is_extra = builder.icmp_signed("<=", number, INDEX(0)) if n_extra_rows else FLAG(False)
        if is_backwards:
            row = builder.sub(builder.add(self.n_rows, INDEX(1)), number)
        if sequence > 0:
            first = builder.mul(self.stride, INDEX(sequence))
            place = builder.add(first, builder.select(is_extra, INDEX(0), row))
            row = builder.zext(builder.load(builder.gep(self.sequences, [place])), INDEX)
        return builder.select(is_extra, number, row)

    def _leaf(self, leaf: Expr, row: Value) -> Value:
        emitter, builder = self.emitter, self.builder
        if leaf.op == "split":
            bits = builder.trunc(builder.load(builder.gep(self.sides, [row])), ir.IntType(emitter.n_lanes))
            return builder.bitcast(bits, ir.VectorType(FLAG, emitter.n_lanes))
        if leaf.op == "extra":
            return emitter.compare(
                "==", emitter.spread(builder.sitofp(row, DOUBLE)), emitter.doubles(-leaf.detail)
            )
        return emitter.spread(builder.load(self._input_at(leaf.detail if leaf.op == "row" else 0, row)))

    def _input_at(self, place: int, row: Value) -> Value:
        first = self.builder.mul(row, self.width)
        return self.builder.gep(self.records, [self.builder.add(first, INDEX(place))])

    def _stored_at(self, carried: Expr, row: Value) -> Value:
        builder, emitter = self.builder, self.emitter
        if _is_input(carried):
            return builder.bitcast(self._input_at(carried.detail.state, row), emitter.vector.as_pointer())
        first = builder.mul(row, INDEX(emitter.n_stored))
        place = builder.add(first, INDEX(self._places[carried] * emitter.n_lanes))
        return builder.bitcast(builder.gep(self.stored, [place]), emitter.vector.as_pointer())
