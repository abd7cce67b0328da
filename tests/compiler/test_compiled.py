import gc
import importlib.util
import pickle
import sys
import tracemalloc
import types
import weakref

import custom_tree_classifier.metrics as peer
import numpy as np
import pytest

from tests.compiler.running import compile_for, deltas_by_machine, run
from tests.fallback import uncompiled
from tests.user_metrics import USER_METRICS, TextbookGini
from treesmith.compiler.compiled import Additivity, MetricNotCompiledWarning
from treesmith.compiler.program import BLOCK, COUNTS, ENTROPY, SQUARES
from treesmith.metrics import Entropy, Gini, MeanSquaredError, MetricBase, WeightedGini

CASES = {case.name: case for case in USER_METRICS}
BINARY = np.resize([0, 1, 1, 0, 0, 0, 1], 60)
THREE_NODES = np.array([0, 0, 25]), np.array([60, 25, 60]), np.array([1, -1, -1])
bonus = 1.0


def compiled_case(name):
    case = CASES[name]
    return compile_for(case.metric, *case.make(np.random.default_rng(0), 200), case.task)


def gini_with(**methods):
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type("Mine", (Gini,), members)()


def statistics_of(compiled, weights=None):
    return compiled.node_statistics(np.arange(60, dtype=np.int32), *THREE_NODES, weights)


@pytest.mark.parametrize("name", ["TextbookGini", "gini_by_unique", "gini_by_bincount"])
def test_binary_gini_needs_two_columns(name):
    assert len(compiled_case(name).program.columns) == 2


@pytest.mark.parametrize(
    ("name", "use"),
    [
        *((name, SQUARES) for name in ("gini_by_unique-3", "gini_by_bincount-2", "gini_by_counter-2")),
        *((f"entropy_by_{way}-2", ENTROPY) for way in ("bincount", "loop", "comprehension", "scipy")),
        ("entropy_with_epsilon", COUNTS),
        ("class_weighted_gini", COUNTS),
    ],
)
def test_many_classes_are_counted_in_one_column(name, use):
    program = compiled_case(name).program
    assert (len(program.columns), program.delta.class_use) == (1, use)


@pytest.mark.parametrize("metric", [Gini(), Entropy(), WeightedGini()])
def test_500_classes_take_no_more_columns_than_two(metric):
    y = np.arange(2000) % 500
    assert len(compile_for(metric, y, np.column_stack([y, 1 + y % 7 / 3])).program.columns) <= 2


@pytest.mark.parametrize(
    ("name", "additivity", "is_symmetric"),
    [
        ("TextbookGini", Additivity.AVERAGE, True),
        ("LoanProfit", Additivity.TOTAL, True),
        ("sum_of_squares", Additivity.TOTAL, True),
        ("Sharpe", Additivity.NONE, True),
        ("RecallOnTheRight", Additivity.NONE, False),
    ],
)
def test_probes_tell_how_a_delta_adds_up(name, additivity, is_symmetric):
    compiled = compiled_case(name)
    assert compiled.is_symmetric == is_symmetric
    assert compiled.additivity is additivity


def test_a_fallback_warns_once_with_the_line_and_is_probed_too():
    with pytest.warns(MetricNotCompiledWarning, match=r"tobytes`.*fallback.py, line \d+") as caught:
        compiled = compiled_case("uncompiled_error")
    assert (len(caught), compiled.additivity, compiled.is_symmetric) == (1, Additivity.AVERAGE, True)


@pytest.mark.parametrize("name", sorted(set(peer.__all__) - {"MetricBase"}))
def test_the_peers_metrics_compile_unmodified(name):
    data = np.column_stack([BINARY, np.linspace(0.1, 3, 60)])
    assert compile_for(getattr(peer, name)(), BINARY, data).program is not None


def test_constants_are_inputs_so_new_values_reuse_the_code_and_are_never_stale(monkeypatch):
    metric = gini_with(compute_delta=lambda split, data: bonus * data[split, 0].sum())
    programs = []
    for value in (3.0, 7.5):
        monkeypatch.setitem(globals(), "bonus", value)
        programs.append(compile_for(metric, BINARY).program)
        assert deltas_by_machine(programs[-1], np.arange(7))[0] == 3 * value
    assert programs[0].delta.address == programs[1].delta.address


def test_a_formula_that_disagrees_with_python_is_not_used():
    metric = gini_with(compute_delta=lambda split, data: split.sum() * (2 if type(data) is np.ndarray else 1))
    with pytest.warns(MetricNotCompiledWarning, match="where Python gave"):
        assert compile_for(metric, BINARY).program is None


def test_the_users_exception_reaches_them_with_their_line():
    def broken(split, data):
        return data[:, 5].sum()

    with pytest.raises(IndexError) as caught:
        compile_for(gini_with(compute_delta=broken), BINARY)
    assert caught.traceback[-1].name == "broken"


@pytest.mark.parametrize(
    ("result", "words"), [(lambda d: d.sum(axis=0) * [1, 2], r"shape \(2,\)"), (lambda d: None, "None")]
)
def test_a_delta_that_is_not_a_number_is_named(result, words):
    with pytest.raises(TypeError, match=f"Mine.compute_delta must return one number.*{words}"):
        compile_for(gini_with(compute_delta=lambda split, data: result(data)), BINARY)


def test_a_metric_without_a_delta_or_a_direction_is_told_what_to_add():
    with pytest.raises(TypeError, match="greater_is_better"):
        compile_for(types.SimpleNamespace(compute_metric=len), BINARY)


def test_a_metric_that_writes_into_its_data_does_not_change_the_table():
    def spoil(data):
        data[:] = 0
        return 0.0

    compiled = compile_for(gini_with(compute_metric=spoil), BINARY)
    assert np.array_equal(compiled.data[:, 0], BINARY)


def test_a_prediction_may_run_in_python_beside_a_compiled_delta():
    class Median(MeanSquaredError):
        def compute_prediction(self, data):
            return np.median(uncompiled(data[:, 0]))

    y = np.arange(60.0) ** 2
    compiled = compile_for(Median(), y, task="regression")
    assert compiled.program is not None
    assert statistics_of(compiled).scores[:, 0].tolist() == [
        np.median(y),
        np.median(y[:25]),
        np.median(y[25:]),
    ]
    with pytest.raises(ValueError, match="whole"):
        statistics_of(compiled, np.full(60, 0.5))


def test_a_constant_leaf_has_its_exact_value_and_no_variance():
    y = np.where(np.arange(60) < 25, 1e9 + np.arange(60), 0.1)
    statistics = statistics_of(compile_for(MeanSquaredError(), y, task="regression"), np.linspace(0.3, 2, 60))
    assert (statistics.shares[2, 0], statistics.metric[2]) == (0.1, 0)
    assert statistics.scores is statistics.shares


def test_a_split_that_gains_only_rounding_has_a_delta_of_exactly_zero():
    y = np.resize([0, 1, 1, 0, 0], 60)
    assert statistics_of(compile_for(Entropy(), y), np.full(60, 0.1)).delta[0] == 0


def test_an_empty_node_has_no_statistics():
    starts, stops = np.array([0, 0, 60]), np.array([60, 60, 60])
    statistics = compile_for(Gini(), BINARY).node_statistics(
        np.arange(60), starts, stops, THREE_NODES[2], None
    )
    assert statistics.n_rows.tolist() == [60, 60, 0]
    assert np.isnan([statistics.metric[2], *statistics.shares[2], statistics.delta[0]]).all()


def test_a_constant_side_has_a_deviation_of_exactly_zero():
    y = np.array([0.1, 0.1, 0.1, 0.7, 0.3, -0.45, 1.9, 0.2])
    metric = gini_with(
        compute_metric=len, compute_delta=lambda split, data: float(data[~split, 0].std() == 0)
    )
    program = compile_for(metric, y, task="regression").program
    assert deltas_by_machine(program, np.arange(8)).tolist() == [1, 1, 1, 0, 0, 0, 0]


def test_the_error_bound_is_in_proportion_and_gives_the_size():
    for scale in (1e-100, 1.0, 1e100):
        program = compile_for(MeanSquaredError(), scale * np.sin(np.arange(60)), task="regression").program
        bound, size = run(program, program.error_bound, np.arange(60))[:2]
        assert 0 < bound < 1e-10 * deltas_by_machine(program, np.arange(60))[0]
        assert size == 60
    program = compiled_case("LoanProfit").program
    assert run(program, program.error_bound, np.arange(60))[1] == 1


def test_the_prediction_is_the_second_class_probability_less_the_first():
    program = compile_for(TextbookGini(), BINARY, with_prediction=True).program
    out = run(program, program.prediction, np.arange(7))
    assert (out[2], out[BLOCK + 2]) == pytest.approx((1 / 3, -1 / 2))


@pytest.mark.parametrize("log", [np.log, np.log2])
def test_the_vector_logarithm_is_numpys_to_rounding_at_every_magnitude(log):
    metric = gini_with(compute_metric=len, compute_delta=lambda split, data: log(data[~split, 0].sum()))
    values = np.concatenate([np.geomspace(1e-290, 1e300, 150), np.linspace(0.5, 2, 61), [0, -1]])
    program = compile_for(metric, BINARY, np.linspace(-1, 2, 60)).program
    for value in values:
        program.columns[1][:2] = value, 0
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(
                deltas_by_machine(program, np.arange(2)), log(value), rtol=2e-15, atol=5e-16
            )


def test_repeated_compiles_do_not_grow_memory():
    def allocated_after(count):
        for _ in range(count):
            compile_for(CASES["LoanProfit"].metric.__class__(margin=next(margins)), BINARY, data)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    data = np.column_stack([BINARY, np.linspace(1, 9, 60)])
    margins = iter(np.linspace(0.3, 0.4, 100).tolist())
    allocated_after(1)
    tracemalloc.start()
    before, after = allocated_after(5), allocated_after(20)
    tracemalloc.stop()
    assert after - before < 300_000  # Python's own caches take up to 80 kB; 20 kept graphs would take 1 MB


def test_the_explanation_shows_columns_and_formula():
    text = compile_for(TextbookGini(), BINARY).explain()
    assert "s1 = sum of 1 where data[:, 0] == 1" in text
    assert "delta = " in text


def test_the_explanation_holds_no_rows_and_is_pickled_as_its_text():
    data = BINARY[:, None] * 1.0
    explanation, reference = compile_for(TextbookGini(), BINARY, data).explanation, weakref.ref(data)
    del data
    gc.collect()
    assert reference() is None
    assert pickle.loads(pickle.dumps(explanation)) == compile_for(TextbookGini(), BINARY).explain()


def test_the_repr_shows_settings_but_not_what_a_fit_sets():
    metric = MetricBase()
    metric.fee, metric.classes_ = 2, np.arange(2)
    assert repr(metric) == "MetricBase(fee=2)"


def test_a_profit_that_is_zero_on_all_but_rare_rows_is_still_known_as_a_total():
    class Fraud(MetricBase):
        greater_is_better = True

        def compute_metric(self, data):
            return max(0, np.sum(2 * data[:, 0] - 1))

    compiled = compile_for(Fraud(), (np.arange(50_000) == 31_337).astype(int))
    assert (compiled.additivity, compiled.is_symmetric) == (Additivity.TOTAL, True)
    assert deltas_by_machine(compiled.program, np.array([31_337, 0, 1]))[0] == 1


def test_a_metric_with_no_source_and_no_module_compiles():
    namespace = {"np": np}
    exec(
        "class Typed:\n"
        "    greater_is_better = False\n"
        "    def compute_metric(self, data):\n"
        "        shares = [float(np.sum(data == label)) / len(data) for label in np.unique(data)]\n"
        "        return -sum(p * np.log(p) for p in shares if p > 0)\n",
        namespace,
    )
    assert compile_for(namespace["Typed"](), np.arange(60) % 3).program is not None


@pytest.mark.parametrize("name", ["variance", "sum_of_squares", "gini_by_unique"])
def test_a_constant_y_compiles_though_python_rounds_its_variance(name):
    y = np.full(60, 0.1) if CASES[name].task == "regression" else np.zeros(60, dtype=int)
    assert compile_for(CASES[name].metric, y, task=CASES[name].task).program is not None


@pytest.mark.parametrize("n_classes", [2, 30])
def test_a_tree_too_large_for_one_chunk_is_measured_as_numpy_would(n_classes):
    n_leaves = 8192
    y = np.random.default_rng(0).integers(0, n_classes, 3 * n_leaves)
    nodes = np.arange(2 * n_leaves - 1)
    depths = np.log2(nodes + 1).astype(int)
    sizes = len(y) >> depths
    starts, left = (nodes + 1 - 2**depths) * sizes, np.where(nodes < n_leaves - 1, 2 * nodes + 1, -1)
    statistics = compile_for(Entropy(), y).node_statistics(
        np.arange(len(y)), starts, starts + sizes, left, None
    )
    for node in range(0, n_leaves - 1, 401):
        data, split = y[starts[node] :][: sizes[node], None], np.arange(sizes[node]) >= sizes[node] // 2
        assert statistics.metric[node] == pytest.approx(Entropy.compute_metric(data), abs=1e-12)
        assert statistics.delta[node] == pytest.approx(Entropy().compute_delta(split, data), abs=1e-12)


@pytest.mark.parametrize("name", ["code", "profile", "test"])
@pytest.mark.parametrize("is_imported", [False, True])
def test_a_users_module_may_have_the_name_of_a_standard_one(name, is_imported, tmp_path, monkeypatch):
    path = tmp_path / f"{name}.py"
    path.write_text(
        "def share(data):\n"
        "    return float(data[:, 0].sum()) / len(data)\n"
        "class Mine:\n"
        "    greater_is_better = False\n"
        "    def compute_metric(self, data):\n"
        "        return share(data) * (1 - share(data))\n"
    )
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if is_imported:
        monkeypatch.setitem(sys.modules, name, module)
    assert compile_for(module.Mine(), BINARY).program is not None
