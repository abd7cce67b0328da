import pytest

from treesmith import CustomDecisionTreeClassifier
from treesmith.cli.arguments import METRIC_NAMES
from treesmith.cli.metric_option import choose_metric, stored_metric
from treesmith.metrics import Cost
from treesmith.metrics.builtin import BUILTIN_METRICS


def test_every_short_name_is_that_of_a_built_in_metric():
    assert set(METRIC_NAMES.values()) <= set(BUILTIN_METRICS)


@pytest.mark.parametrize(
    ("spec", "task", "columns"),
    [
        (None, None, []),
        ("MSE", "regress", []),
        ("cost:fp=50,fn=amount,positive=bad", "classify", ["amount"]),
        ("cost:matrix=[[0,1],[5,0]]", "classify", []),
        ("capture:budget=0.1,amount=value", "classify", ["value"]),
        ("uplift:treatment=arm,control=none", "regress", ["arm"]),
        ('cost:matrix=[[0,"loss"],["margin","loss"]]', "classify", ["loss", "margin"]),
    ],
)
def test_a_built_in_metric_tells_its_task_and_its_columns(spec, task, columns):
    metric = choose_metric(spec)
    assert (metric.task, metric.named_columns) == (task, columns)


def test_a_model_s_metric_is_not_known_by_its_name_alone():
    assert stored_metric(CustomDecisionTreeClassifier(metric=Cost(fn="amount"))).named_columns == ["amount"]
    namesake = type("Cost", (Cost,), {})
    assert not stored_metric(CustomDecisionTreeClassifier(metric=namesake(fn="amount"))).name
