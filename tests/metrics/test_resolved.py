import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import treesmith
from treesmith import metrics
from treesmith.metrics.resolved import resolve_metric

Y = np.array([0, 1, 1, 0, 1, 0])
CLASSES = np.array(["no", "yes"])


@dataclass(frozen=True)
class Gini:
    """A user's own, with no base class, under the name of a built-in metric."""

    def compute_metric(self, metric_data):
        return metric_data.sum()

    def compute_score(self, answers, metric_data, sample_weight):
        return (answers * metric_data[:, 0]).sum()


def test_capabilities_come_from_the_hooks_and_not_from_the_name():
    mine, builtin = resolve_metric(Gini), resolve_metric(metrics.Gini)
    assert mine.name == builtin.name
    assert (mine.is_builtin, mine.has_score, mine.task) == (False, True, None)
    assert (builtin.is_builtin, builtin.has_score, builtin.task) == (True, False, "classification")
    assert mine.score(Y, mine.prepare(Y, CLASSES, None, None)[1], None) == 3


def test_the_default_is_the_impurity_of_the_task():
    assert [resolve_metric(None, task).name for task in (True, False)] == ["Gini", "MeanSquaredError"]


def test_preparing_and_calibrating_leave_the_users_object_alone():
    given = metrics.Capture(0.5, positive="no")
    before = dict(vars(given))
    prepared, data = resolve_metric(given).prepare(Y, CLASSES, None, None)
    raised = prepared.at_multiplier(np.array([0.75]))
    assert vars(given) == before
    assert (prepared.calibration.positive, prepared.calibration.multipliers[0]) == (0, 0.5)
    assert raised.payoff_table(data)[:2].tolist() == [[1, 0.75], [0, 0.75]]


def test_what_is_no_metric_is_refused():
    with pytest.raises(TypeError, match="compute_metric or compute_delta method"):
        resolve_metric("gini")


def test_only_the_metrics_package_looks_at_a_metrics_object():
    package = Path(treesmith.__file__).parent
    asks = re.compile(
        r"metric\.instance\b|\b(isinstance|issubclass|hasattr|getattr|type)\((\w+\.)*metric[,)]"
    )
    files = [path for path in package.rglob("*.py") if asks.search(path.read_text(encoding="utf-8"))]
    assert {path.parent.name for path in files} == {"metrics", "ready"}, files
