"""Fits from several threads and after a fork, and a thousand fits in a row."""

import os
import platform
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from tests.trees import assert_same_trees
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Cost, Entropy, FBeta, MetricBase

TABLE = """
import numpy as np
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier
from treesmith.metrics import Cost, Entropy, MetricBase

random = np.random.default_rng(0)
X = random.normal(size=(1000, 5))
y = (X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=1000) > 0).astype(int)
"""


def run(program, **environment):
    """What a program prints in a process of its own, which no other test has touched."""
    done = subprocess.run(
        [sys.executable, "-c", TABLE + textwrap.dedent(program)],
        env={name: str(value) for name, value in (os.environ | environment).items()},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def moment(power):
    """A metric with a formula of its own, so that a fit has to compile it."""

    class Moment(MetricBase):
        greater_is_better = True

        def compute_metric(self, metric_data):
            value = mean = metric_data[:, 0].mean()
            for _ in range(power):
                value = value * mean + 1
            return value

    return Moment


def test_fits_from_several_threads_give_what_each_gives_alone():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 6))
    y = (X[:, 0] + random.normal(size=len(X)) > 0).astype(int)
    shared = FBeta(2)
    models = [
        *(CustomDecisionTreeRegressor(4, moment(power)) for power in range(1, 5)),
        *(CustomDecisionTreeClassifier(3, metric) for metric in (Cost(1, 3), Cost(3, 1), shared, shared)),
        *(CustomRandomForestClassifier(4, 8, metric) for metric in (None, None, Entropy, Entropy)),
    ]
    start = threading.Barrier(len(models))

    def fit(seed):
        start.wait()
        return models[seed].set_params(random_state=seed, n_jobs=2).fit(X[seed:], y[seed:]).predict(X)

    with ThreadPoolExecutor(len(models)) as pool:
        answers = list(pool.map(fit, range(len(models))))
    for seed, model in enumerate(models):
        alone = clone(model).fit(X[seed:], y[seed:])
        assert model.metric_compiled_
        assert_same_trees(model, alone)
        np.testing.assert_array_equal(answers[seed], alone.predict(X))


def test_fits_from_several_threads_leave_the_warning_filters_alone():
    printed = run("""
        import sys, warnings
        from concurrent.futures import ThreadPoolExecutor

        fit = lambda k: CustomDecisionTreeClassifier(2, Entropy).fit(X[k:], y[k:])
        fit(0)
        before = list(warnings.filters)
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(fit, range(200)))
        print(warnings.filters == before)
    """)
    assert printed == ["True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_fits_and_predicts_even_if_its_parent_was_in_the_middle_of_a_fit():
    printed = run("""
        import os, signal, threading, time

        def answers(metric):
            forest = CustomRandomForestClassifier(20, metric=metric, n_jobs=2, random_state=0)
            return forest.fit(X, y).predict_proba(np.tile(X, (10, 1)))

        def fit_until_done():
            while not done.is_set():
                answers(None)

        expected, done = answers(None), threading.Event()
        busy = threading.Thread(target=fit_until_done)
        busy.start()
        for _ in range(8):
            time.sleep(0.013)
            if (child := os.fork()) == 0:
                signal.alarm(120)  # a child that hangs must not outlive the test
                os._exit(0 if np.array_equal(answers(None), expected) and answers(Entropy).any() else 1)
            print(os.waitpid(child, 0)[1], flush=True)
        done.set()
    """)
    assert printed == ["0"] * 8


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks Linux and glibc about memory")
@pytest.mark.parametrize(
    "model",
    [
        "CustomRandomForestClassifier(2, n_jobs=2, random_state=k)",
        "CustomDecisionTreeClassifier(2, Cost(1, 1 + k / 100))",
        "CustomDecisionTreeClassifier(2, new_class(1.5 + k / 1000))",
    ],
    ids=["forests", "changing costs", "new classes with changing constants"],
)
def test_a_thousand_fits_do_not_grow_memory(model):
    printed = run(f"""
        import ctypes, gc, os, threading

        def new_class(power):
            class Purity(MetricBase):
                greater_is_better = True

                def compute_metric(self, metric_data):
                    return sum(np.mean(metric_data[:, 0] == label) ** power for label in (0, 1))

            return Purity

        def use_after(fits):
            for k in fits:
                model = {model}.fit(X.copy(), y)
                assert model.metric_compiled_ and len(model.predict(X)) == len(y)
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)  # memory that is free, but kept by the allocator, is no leak
            with open("/proc/self/statm") as file:
                resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            return resident, len(gc.get_objects()), threading.active_count()

        for first in range(0, 1000, 100):
            print(*use_after(range(first, first + 100)))
    """)
    # A kernel or a formula that is needed for the first time costs once; a leak costs in every hundred.
    growth = np.diff(np.array(printed, int).reshape(-1, 3), axis=0)
    n_bytes, n_objects, n_threads = np.median(growth, axis=0)
    assert n_bytes < 200_000, growth  # a copy of X for each fit would be 4 MB
    assert n_objects < 50, growth
    assert n_threads == 0
    assert growth[:, 0].sum() < 20e6, growth
