import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from tests.clusters import FEATURES, Witness, customers, noted, worker_ids
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.metrics import Capture, Cost, Uplift

TABLE = customers()
X, y = TABLE[FEATURES], TABLE.fate


@pytest.fixture
def table():
    return dd.from_pandas(TABLE, npartitions=9, sort=False)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "apply"])
@pytest.mark.parametrize("model", [CustomDecisionTreeClassifier(), CustomRandomForestClassifier(5)], ids=str)
def test_answers_are_lazy_and_keep_the_index(client, table, model, method):
    lazy = getattr(model.fit(X, y), method)(table)
    answers = lazy.compute()
    np.testing.assert_array_equal(answers, getattr(model, method)(X))
    assert answers.index.equals(TABLE.index)
    assert np.all(lazy.dtypes == answers.dtypes)


def test_nothing_is_read_until_the_answers_are_asked_for(table):
    model = CustomRandomForestClassifier(2).fit(X, y)
    lazy = model.predict_proba(table.map_partitions(lambda part: 1 / 0, meta=TABLE[:0]))
    assert list(lazy.columns) == ["leaves", "stays"]
    with pytest.raises(ZeroDivisionError):
        lazy.compute()


def test_answers_join_their_table_even_where_partitions_are_empty(table):
    model, stays = CustomRandomForestClassifier(2).fit(X, y), table[table.fate == "stays"]
    joined = stays.assign(answer=model.predict(stays), chance=model.predict_proba(stays)["stays"]).compute()
    np.testing.assert_array_equal(joined.answer, model.predict(joined))
    np.testing.assert_array_equal(joined.chance, model.predict_proba(joined)[:, 1])


def test_the_model_goes_to_each_worker_once(client, table, tmp_path):
    model = CustomRandomForestClassifier(5, metric=Witness(tmp_path / "log")).fit(X, y)
    model.predict(table).compute()
    arrivals = noted(tmp_path / "log")
    assert len(arrivals) == len(set(arrivals))
    assert set(arrivals) <= set(worker_ids(client))


def test_a_later_fit_leaves_lazy_answers_as_they_were(table):
    model = CustomRandomForestRegressor(2).fit(X, TABLE.spend)
    expected, lazy = model.predict(X), model.predict(table)
    later = model.fit(X, -TABLE.spend).predict(table)
    np.testing.assert_array_equal(lazy.compute(), expected)
    np.testing.assert_array_equal(later.compute(), model.predict(X))


def test_rows_may_bring_their_own_costs(table):
    model = CustomRandomForestClassifier(3, metric=Cost(3, "value")).fit(X, y, TABLE.value)
    lazy = model.predict(table, metric_data=table[["value"]])
    np.testing.assert_array_equal(lazy.compute(), model.predict(X, TABLE.value))


def test_several_arms_give_named_columns(table):
    arms = pd.Series(np.resize(["none", "call", "mail"], len(X)), X.index)
    model = CustomRandomForestRegressor(2, metric=Uplift(control="none")).fit(X, TABLE.spend, arms)
    assert list(model.predict(table).compute().columns) == ["call", "mail"]


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (CustomRandomForestClassifier(3, 3), "fate"),
        (CustomRandomForestClassifier(3, 3, Cost(3, "value")), "fate"),
        (CustomRandomForestRegressor(3, 3), "spend"),
    ],
)
def test_the_score_is_that_of_the_whole_table(table, model, target):
    here, there = ((t[FEATURES], t[target], model.metric and t.value, t.weight) for t in (TABLE, table))
    assert model.fit(*here).score(*there) == pytest.approx(model.score(*here), rel=1e-12)


def test_what_partitions_cannot_answer_is_refused_at_once(table):
    with pytest.raises(NotFittedError):
        CustomRandomForestClassifier().predict(table)
    model = CustomRandomForestClassifier(3, metric=Capture(0.1, "value")).fit(X, y, TABLE.value)
    with pytest.raises(ValueError, match=r"lacks the columns \['plan'\]"):
        model.predict(table.drop(columns="plan"))
    with pytest.raises(ValueError, match="one partition at a time"):
        model.predict(table, table.value)
    with pytest.raises(ValueError, match="needs all the rows at once"):
        model.score(table, table.fate, table.value)
    with pytest.raises(TypeError, match="may not fit in memory"):
        model.decision_path(table)


def test_dask_is_not_imported_for_anything_else():
    program = (
        "import sys, treesmith;"
        "treesmith.CustomRandomForestClassifier(2).fit([[0], [1]], [0, 1]).predict([[0]]);"
        "print({'dask', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
