import dask.dataframe as dd
import numpy as np
import pytest

from tests.several_targets import shops
from tests.trees import assert_same_splits
from treesmith import CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.metrics import AbsoluteError

X, Y = shops()
TABLE = dd.from_pandas(X.join(Y), npartitions=3)


@pytest.mark.parametrize("metric", [None, AbsoluteError])
def test_a_dask_table_gives_the_forest_predictions_and_score_of_one_in_memory(metric):
    local, spread = (
        CustomRandomForestRegressor(3, metric=metric, max_depth=3, min_samples_leaf=10, random_state=0)
        for _ in range(2)
    )
    assert_same_splits(spread.fit(TABLE[list(X)], TABLE[list(Y)]), local.fit(X, Y))
    assert not hasattr(spread, "estimators_samples_")
    predictions = spread.predict(TABLE).compute()
    assert list(predictions) == list(Y)
    np.testing.assert_allclose(predictions, local.predict(X))
    score = spread.score(TABLE, TABLE[list(Y)[::-1]], sample_weight=TABLE["area"])
    assert score == pytest.approx(local.score(X, Y, sample_weight=X["area"]))


def test_a_classifier_refuses_several_targets():
    with pytest.raises(ValueError, match="Only the regressors take several targets"):
        CustomRandomForestClassifier(2).fit(TABLE[list(X)], TABLE[list(Y)] > 5)
