import collections
import functools
import gc
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.compiler.running import compile_for, deltas_by_machine
from tests.user_metrics import USER_METRICS
from treesmith import metrics
from treesmith.compiler import plan
from treesmith.compiler.fingerprint import fingerprint

BINARY = np.resize([0, 1, 1, 0, 0, 0, 1], 60)
# The limit matters only beyond the sizes that the self-check tries, so nothing but the key can notice it.
SOURCE = """
class Mine(Base):
    def compute_metric(self, data):
        return len(data)

    def compute_delta(self, split, data):
        return min(data[split, 0].sum(), 1e6 * ({}))
"""


def plan_of(compiled):
    return compiled._parts.plan


def closure_over(value):
    return lambda: value


def namespace_for(limit):
    class Base:
        inherited, inner = 2.0, types.SimpleNamespace(value=2.0)

        def __init__(self):
            self.own = 2.0

        def method(self):
            return 2.0

        shown = property(lambda self: self.own)

    class Helper:
        def __init__(self):
            self.value = 2.0

    namespace = {
        "__name__": "mine",
        "Base": Base,
        "Helper": Helper,
        "Pair": collections.namedtuple("Pair", "a b"),
        "pair": collections.namedtuple("Pair", "a b")(2.0, 3.0),
        "a": Helper(),
        "number": 2.0,
        "array": np.full(3, 2.0),
        "nested": {"a": [2.0]},
        "helper": lambda: 2.0,
        "default": lambda value=2.0: value,
        "cell": closure_over(2.0),
        "bound": functools.partial(max, 2.0),
    }
    exec(SOURCE.format(limit), namespace)
    namespace["metric"] = namespace["Mine"]()
    return namespace


@pytest.mark.parametrize(
    ("limit", "change"),
    [
        ("number", "number = 3.0"),
        ("array[1]", "array[1] = 3"),
        ("nested['a'][0]", "nested['a'][0] = 3.0"),
        ("helper()", "helper = lambda: 3.0"),
        ("helper()", "helper.__code__ = (lambda: 3.0).__code__"),
        ("default()", "default.__defaults__ = (3.0,)"),
        ("cell()", "cell.__closure__[0].cell_contents = 3.0"),
        ("bound(1)", "bound = type(bound)(max, 3.0)"),
        ("max(2, 1)", "max = lambda a, b: a + b"),
        ("pair.a", "pair = pair._replace(a=3.0)"),
        ("Pair(2, 3).a", "from collections import namedtuple; Pair = namedtuple('Pair', 'b a')"),
        ("self.own", "metric.own = 3.0"),
        ("self.shown", "metric.own = 3.0"),
        ("self.inner.value", "metric.inner.value = 3.0"),
        ("self.inherited", "Base.inherited = 3.0"),
        ("self.inherited", "metric.inherited = 3.0"),
        ("self.method()", "Mine.method = lambda self: 3.0"),
        ("super().method()", "Base.method = lambda self: 3.0"),
        ("0 * a.value + Helper().value", "Helper.__init__ = lambda self: self.__dict__.update(value=3.0)"),
        ("Helper().value", "Helper.__init__ = lambda self: self.__dict__.update(value=3.0)"),
    ],
)
def test_a_plan_is_reused_until_something_that_it_read_changes(limit, change):
    namespace = namespace_for(limit)
    first, again = (compile_for(namespace["metric"], BINARY) for _ in range(2))
    exec(change, namespace)
    changed = compile_for(namespace["metric"], BINARY)
    assert plan_of(first) is plan_of(again)
    assert 2e6 in again.program.constants
    assert 3e6 in changed.program.constants


@pytest.mark.parametrize(
    "function",
    [
        lambda: np.random.random(),
        lambda: np.loadtxt("costs.txt"),
        lambda: open("costs.txt").read(),  # noqa: SIM115
        lambda self, name: getattr(self, name),
        lambda: globals()["fee"],
        lambda: __import__("os").environ["FEE"],
        closure_over(np.random.default_rng(0).random),
        closure_over(iter([1, 2])),
        closure_over(functools.cache(lambda: 2.0)),
        closure_over(np.zeros(1_000_000)),
    ],
)
def test_what_may_change_unseen_has_no_fingerprint(function):
    assert fingerprint([function]) is None


class Mixed(metrics.MetricBase):
    def compute_metric(self, data):
        return len(data)

    def compute_delta(self, split, data):
        y, x = data[split].T
        counts = np.bincount(y.astype(int))
        return (counts**2).sum() + np.abs(x.sum()) + np.sum(y == 0) + 3 * np.sum(x > 0.5) + len(np.unique(y))


def test_each_table_gets_the_formula_that_a_first_trace_would_give():
    rng = np.random.default_rng(0)
    ys = [BINARY, 0 * BINARY, 2 * BINARY, np.arange(60) % 3, np.arange(60) % 7]
    xs = [BINARY, 1 - BINARY, rng.random(60), rng.normal(size=60), 1e9 + rng.random(60)]
    tables = [
        (ys[i], np.column_stack([ys[j], x])) for x in xs for i, j in [(4, 0), (4, 1), (4, 2), (4, 3), (4, 4)]
    ]
    for y, data in tables + sorted(tables, key=lambda table: table[1][:, 0].sum()):
        after_others = compile_for(Mixed(), y, data)
        plan._shelf.cache_clear()
        assert after_others.explain() == compile_for(Mixed(), y, data).explain()
        expected = [Mixed().compute_delta(np.arange(60) >= cut, data) for cut in range(1, 60)]
        np.testing.assert_allclose(deltas_by_machine(after_others.program, np.arange(60)), expected)


@pytest.mark.parametrize("case", [case for case in USER_METRICS if case.compiles], ids=lambda case: case.name)
def test_a_plan_from_other_rows_scores_as_a_new_one_does(case):
    compile_for(case.metric, *case.make(np.random.default_rng(3), 150), case.task)
    y, data = case.make(np.random.default_rng(4), 120)
    second = compile_for(case.metric, y, data, case.task)
    plan._shelf.cache_clear()
    new = compile_for(case.metric, y, data, case.task)
    assert (second.explain(), second.kind) == (new.explain(), new.kind)
    np.testing.assert_array_equal(*(deltas_by_machine(c.program, np.arange(40)) for c in (second, new)))


@pytest.mark.parametrize("metric", [metrics.Gini, metrics.Entropy, metrics.MeanSquaredError])
def test_a_fold_reuses_the_plan_of_a_built_in_metric(metric):
    assert plan_of(compile_for(metric(), BINARY)) is plan_of(compile_for(metric(), BINARY[10:]))


def test_a_reused_plan_is_still_checked_against_python():
    class Odd(metrics.Gini):
        def compute_delta(self, split, data):
            return split.sum() * (2 if type(data) is np.ndarray and data[:, 1].max() > 5 else 1)

    assert compile_for(Odd(), BINARY, np.column_stack([BINARY, BINARY])).program is not None
    with warnings.catch_warnings(action="ignore"):
        assert compile_for(Odd(), BINARY, np.column_stack([BINARY, 9 * BINARY])).program is None


def test_a_kept_plan_holds_neither_the_table_nor_the_metric():
    data, y, metric = BINARY[:, None] * 1.0, BINARY.copy(), metrics.Entropy()
    kept = plan_of(compile_for(metric, y, data))
    references = list(map(weakref.ref, (data, y, metric)))
    del data, y, metric
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert plan_of(compile_for(metrics.Entropy(), BINARY)) is kept


def test_threads_share_plans_and_each_gets_its_own_rows():
    def first_deltas(seed):
        y = np.random.default_rng(seed).integers(0, 2 + seed % 2, 60)
        return deltas_by_machine(compile_for(metrics.Gini(), y).program, np.arange(60))

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(first_deltas, range(40))), list(map(first_deltas, range(40)))
        )
