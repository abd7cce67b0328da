import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from tests.clusters import FEATURES, assert_same_forests, customers, note, noted, worker_ids
from tests.fallback import uncompiled
from tests.trees import assert_same_splits, assert_same_trees
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.compiler.compiled import MetricNotCompiledWarning
from treesmith.distributed import forests, memory, summary
from treesmith.metrics import Cost, FBeta, Gini, MetricBase, Policy, Uplift

TABLE = customers()
GAPPED = TABLE.assign(joined=TABLE.joined.mask(abs(np.arange(len(TABLE)) - 1000) < 400))


def partitioned(table=TABLE, n_partitions=5):
    return dd.from_pandas(table, npartitions=n_partitions, sort=False)


def from_parts(*parts):
    """Partitions exactly as they are given, whatever their types."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda k: parts[k], range(len(parts)), meta=parts[0][:0], enforce_metadata=False)


def forest(n_estimators=6, **parameters):
    return CustomRandomForestClassifier(n_estimators, random_state=0, **parameters)


def fit(estimator, table):
    return estimator.fit(table[FEATURES], table["fate"])


def assert_close_forests(first, second):
    """Sums are centred on the table in one, and on the sample in the other."""
    assert_same_splits(first, second)
    for one, other in zip(first.model_.trees, second.model_.trees, strict=True):
        np.testing.assert_allclose(one.scores, other.scores, atol=1e-9)
    assert (first.model_.settings, first.model_.score_names) == (
        second.model_.settings,
        second.model_.score_names,
    )


@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_samples": 500}, {"max_samples": 0.3, "min_samples_leaf": 0.01}, {"bootstrap": False}],
    ids=str,
)
def test_a_table_sorted_by_class_gives_the_forest_of_one_machine(client, parameters):
    assert_same_forests(fit(forest(**parameters), partitioned()), fit(forest(**parameters), TABLE))


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample", {"stays": 0}], ids=str)
def test_weights_are_those_of_the_whole_table(class_weight):
    here, there = (
        forest(max_depth=4, max_samples=0.5, class_weight=class_weight).fit(
            t[FEATURES], t.fate, None, t.weight
        )
        for t in (TABLE, partitioned())
    )
    assert_close_forests(here, there)


@pytest.mark.parametrize("choose", [lambda t: t[["value"]], lambda t: t.value, lambda t: {"value": t.value}])
def test_metric_data_follows_its_rows(choose):
    parameters = {
        "max_depth": 3,
        "min_samples_leaf": 20,
        "metric": Cost(3, "value"),
        "monotonic_cst": {"age": 1},
    }
    here, there = (forest(**parameters).fit(t[FEATURES], t.fate, choose(t)) for t in (TABLE, partitioned()))
    assert_close_forests(here, there)


def test_a_payoff_forest_sizes_its_leaves_by_the_sample():
    model = fit(forest(metric=Cost(1, 3), max_samples=1600), partitioned())
    assert model.min_samples_leaf_ == 12
    assert min(tree.n_rows.min() for tree in model.model_.trees) >= 12


def test_an_honest_forest_keeps_its_standard_errors(client):
    table = TABLE.sort_values("treated")
    here, there = (
        CustomRandomForestRegressor(6, 3, Uplift(), random_state=0).fit(t[FEATURES], t.spend, t.treated)
        for t in (table, partitioned(table))
    )
    assert_close_forests(here, there)
    errors = there.predict_standard_error(partitioned(table)).compute()
    np.testing.assert_allclose(errors, here.predict_standard_error(table))


def test_samples_that_disagree_on_the_arms_are_refused():
    table = partitioned(TABLE.assign(treated=np.where(np.arange(len(TABLE)) < 5, 2, TABLE.treated)))
    model = CustomRandomForestRegressor(10, 1, Uplift(), max_samples=400, random_state=0)
    with pytest.raises(ValueError, match="Raise max_samples"):
        model.fit(table[FEATURES], table.spend, table.treated)


def test_the_table_is_read_once_for_its_schema_and_once_for_each_pass(client, tmp_path, monkeypatch):
    def watched(log):
        return partitioned().map_partitions(lambda part: (note(log), part)[1], meta=partitioned()._meta)

    one_pass = fit(forest(), watched(tmp_path / "one"))
    monkeypatch.setattr(forests, "trees_per_pass", lambda *_: 2)
    assert_same_forests(fit(forest(), watched(tmp_path / "three")), one_pass)
    assert (len(noted(tmp_path / "one")), len(noted(tmp_path / "three"))) == (2 * 5, 4 * 5)


def test_many_partitions_with_empty_ones_among_them_give_the_same_forest():
    here, there = (t[~t.joined.isna()] for t in (GAPPED, partitioned(GAPPED, 20)))
    assert_same_forests(fit(forest(), there), fit(forest(), here))


def test_features_and_labels_may_come_from_separate_files(tmp_path):
    table = partitioned(TABLE.reset_index(drop=True), 12)
    for name in ("X", "y"):
        table.to_parquet(tmp_path / name)
    X, y = dd.read_parquet(tmp_path / "X")[FEATURES], dd.read_parquet(tmp_path / "y")["fate"]
    assert_same_forests(forest().fit(X, y), fit(forest(), TABLE))


def test_partitions_that_lack_values_share_one_schema():
    parts = [
        pd.DataFrame(
            {"city": [None, None], "member": [None, None], "zip": [7, 9], "y": [1, 1]}, dtype=object
        ),
        pd.DataFrame({"city": pd.Categorical(["Rome", "Oslo"]), "member": [True, False], "zip": 3.0, "y": 2}),
        pd.DataFrame({"city": pd.Categorical(["Bern"]), "member": [True], "zip": [np.nan], "y": 0}),
    ]
    table = from_parts(*parts)
    model = forest(categorical_features=["zip"]).fit(table[["city", "member", "zip"]], table.y)
    assert [(column.kind, column.categories) for column in model.model_.schema.columns] == [
        ("category", ("Bern", "Oslo", "Rome")),
        ("boolean", ()),
        ("category", (3, 7, 9)),
    ]
    assert model.classes_.tolist() == [0, 1, 2]


def test_a_column_whose_type_changes_is_named_with_its_partitions():
    table = from_parts(pd.DataFrame({"x": [1, 2], "y": 0}), pd.DataFrame({"x": ["n/a"], "y": 1}))
    with pytest.raises(ValueError, match="'x' holds numbers in partition 0, but categories in partition 1"):
        forest().fit(table[["x"]], table.y)


def test_a_column_of_identifiers_is_refused(monkeypatch):
    monkeypatch.setattr(summary, "MAX_SHARED_CATEGORIES", 1000)
    with pytest.raises(ValueError, match="'plan' has more than 1,000 categories"):
        fit(forest(), partitioned(TABLE.assign(plan=TABLE.index.astype(str))))


def test_a_table_that_changes_between_passes_is_refused():
    calls = iter(range(1, 99))
    with pytest.raises(ValueError, match="must not change"):
        fit(forest(), partitioned().map_partitions(lambda part: part[next(calls) :], meta=TABLE[:0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda t: (t[FEATURES], TABLE.fate), "y must be a Dask Series"),
        (lambda t: (t[FEATURES], None), "requires y"),
        (lambda t: (t[FEATURES], t.fate, None, np.ones(3000)), "sample_weight must be a Dask Series"),
        (lambda t: (t[FEATURES], partitioned(n_partitions=3).fate), "5 partitions, but y has 3"),
        (lambda t: (t[FEATURES], partitioned(TABLE[::-1]).fate), "y .* has another index"),
        (
            lambda t: (t[FEATURES], t.fate.where(t.value != TABLE.value.iloc[-1])),
            "partition 4: y contains a missing",
        ),
        (lambda t: (t[t.calls < 0][FEATURES], t[t.calls < 0].fate), "no rows"),
        (lambda t: (t[FEATURES], t.fate, None, t.weight * 0), "weight of zero"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        forest().fit(*arguments(partitioned()))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (forest(oob_score=True), "oob_score is not available"),
        (forest(metric=FBeta()), "FBeta ranks all the rows"),
        (CustomDecisionTreeClassifier(), r"X\.compute\(\), or a sample"),
    ],
)
def test_what_needs_every_row_is_refused_before_any_is_read(estimator, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(estimator, partitioned().map_partitions(lambda part: 1 / 0, meta=TABLE[:0]))


def test_a_sample_too_large_for_a_worker_is_refused_with_a_size_that_fits(monkeypatch):
    monkeypatch.setattr(forests, "current_workers", lambda: memory.Workers(2, 2, 1e6, 1e6))
    with pytest.raises(ValueError, match=r"Set max_samples=\d+ or less") as error:
        fit(forest(), partitioned())
    advised = int(str(error.value).split("max_samples=")[1].split()[0])
    assert fit(forest(max_samples=advised), partitioned()).model_.trees[0].weight[0] == advised


def test_the_workers_limits_are_read_from_the_cluster(client):
    workers = memory.current_workers()
    assert (workers.n_workers, workers.n_threads) == (2, 4)
    assert 1e9 < workers.room == 2 * workers.room_per_thread < 2e9


def test_a_metric_that_runs_as_python_warns_the_user(client):
    class Spread(MetricBase):
        greater_is_better = False

        def compute_metric(self, metric_data):
            return uncompiled(metric_data).var()

    table = partitioned()
    with pytest.warns(MetricNotCompiledWarning):
        model = CustomRandomForestRegressor(2, 1, Spread, max_samples=50).fit(table[["calls"]], table.spend)
    assert not model.metric_compiled_


def test_a_killed_worker_costs_time_and_not_the_result(client, tmp_path):
    class Deadly(Gini):
        def prepare(self, y, metric_data):
            note(tmp_path / "trees", deadly=9)
            return y

    before, model = worker_ids(client), fit(forest(24, metric=Deadly), partitioned())
    assert len(set(before) - set(worker_ids(client))) == 1
    assert_same_splits(model, fit(forest(24), TABLE))


def test_rows_are_drawn_by_their_weight():
    counted = pd.DataFrame({"plan": list("aabb"), "y": [0, 1, 0, 1], "n": [1900.0, 100, 1200, 800]})
    table = partitioned(counted, 3)
    rates = forest(40).fit(table[["plan"]], table.y, sample_weight=table.n).predict_proba(counted)[::2, 1]
    assert rates == pytest.approx([0.05, 0.4], abs=0.03)


@pytest.mark.parametrize("columns", ["weight", [0], {"weight": "weight"}], ids=str)
def test_metric_columns_are_taken_from_each_partition(columns):
    table, cost = partitioned(), Cost(fn="weight")
    X, y = table[["weight", *FEATURES]], table.fate == "stays"
    model = forest(max_depth=3, metric=cost, metric_columns=columns).fit(X, y)
    plain = forest(max_depth=3, metric=cost).fit(table[FEATURES], y, table[["weight"]])
    assert_same_splits(model, plain)
    assert list(model.feature_names_in_) == ["weight", *FEATURES]
    assert model.score(X, y) == plain.score(table[FEATURES], y, table[["weight"]])
    assert model.predict(table[FEATURES]).compute().equals(plain.predict(X).compute())
    assert model.predict(X, X).compute().equals(plain.predict(X, table[["weight"]]).compute())


def test_a_policy_reads_yes_and_no_as_it_does_in_memory():
    table = partitioned(
        TABLE.assign(stays=TABLE.fate == "stays", word=np.where(TABLE.fate == "stays", "yes", "no"))
    )
    by_flag, by_word = (
        forest(2, max_depth=2, metric=Policy()).fit(table[FEATURES], table[name], table["treated"])
        for name in ("stays", "word")
    )
    assert_same_trees(by_word, by_flag)
