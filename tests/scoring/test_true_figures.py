"""After any fit and any chain of edits, all that a model says of its rows is worked out again from them."""

import contextlib
import io
import pickle
import re
import warnings

import numpy as np
import pytest

from tests.payoff_cases import LOAN_COST, OwnProfit, gains, loans
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier, Split, load, save, to_rules
from treesmith.metrics import Capture, Entropy, FBeta

DIRECTIONS = {"debt": 1, "income": -1, "age": 1}
KINDS = ["gini", "entropy", "cost", "own profit", "f-score", "capture", "capture first class"]


class Case:
    """A random table, metric and tree."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.kind = KINDS[seed % len(KINDS)]
        self.X, self.y, self.stakes = loans(int(random.choice([150, 700])), seed)
        n_rows = len(self.y)
        self.given = [None, random.integers(0, 4, n_rows), random.uniform(0.1, 3, n_rows)][random.integers(3)]
        self.weights = np.ones(n_rows) if self.given is None else self.given
        self.positive = int(self.kind != "capture first class")
        self.budget = random.choice([0.1, 0.15, 0.4]) if "capture" in self.kind else None
        self.metric = {"gini": None, "entropy": Entropy, "cost": LOAN_COST, "own profit": OwnProfit}.get(
            self.kind, Capture(self.budget, positive=self.positive) if self.budget else FBeta()
        )
        data = {"cost": self.stakes, "own profit": gains(self.y, self.stakes)}.get(self.kind)
        self.rows = {"X": self.X, "y": self.y, "metric_data": data, "sample_weight": self.given}
        self.parameters = {
            "metric": self.metric,
            "max_depth": int(random.integers(2, 6)),
            "min_samples_leaf": int(random.choice([1, 8])),
            "monotonic_cst": DIRECTIONS if random.random() < 0.6 else None,
            "random_state": seed,
        }
        self.has_set_answer = False

    def edited(self, model, folder):
        random, nodes = self.random, list(model.get_node().walk())
        node = nodes[random.integers(len(nodes))]
        column = str(random.choice(["debt", "income", "age"]))
        split = Split(column, round(random.normal(), 1))
        match random.integers(9):
            case 0 | 1:
                return model.collapse(node.number if node.number > 1 else nodes[-1].number)
            case 2:
                return model.refit(**self.rows)
            case 3:
                return model.grow(**self.rows, levels=int(random.integers(1, 3)))
            case 4:
                return model.replace_split(node.number, split, **self.rows)
            case 5:
                try:
                    return model.replace_split(node.number, split)
                except ValueError as error:
                    assert self.budget and "budget" in str(error)
                    return model
            case 6:
                return model.merge_splits()
            case 7 if node.is_leaf:
                self.has_set_answer = True
                return model.set_answer(node.number, int(random.integers(2)))
        path = folder / str(random.choice(["model.json", "model.npz"]))
        save(model, path)
        return load(path).set_params(metric=self.metric)

    def metric_of(self, rows, answer):
        """The metric of these rows; for a payoff, that of giving them this answer."""
        weights, y = self.weights[rows], self.y[rows]
        shares = np.bincount(y, weights, 2) / weights.sum()
        caught, total = weights @ (y == self.positive), self.weights @ (self.y == self.positive)
        match self.kind:
            case "gini":
                return 1 - shares @ shares
            case "entropy":
                return -sum(share * np.log2(share) for share in shares if share)
            case "cost":
                costs = np.where(y, self.stakes.loss[rows], self.stakes.margin[rows]) * (y != answer)
                return np.average(costs, weights=weights)
            case "own profit":
                return answer * (weights @ gains(self.y, self.stakes)[rows])
            case "f-score":
                return 2 * caught / (total + weights.sum())
        return caught / total

    def flagged_share(self, model):
        return np.average(model.predict(self.X) == self.positive, weights=self.weights)


def printed_lines(model):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        model.print_tree(digits=9, show_delta=False, show_metadata=True)
    return {int(re.search(r"\[(\d+)\]", line)[1]): line for line in text.getvalue().splitlines()}


def printed(line, label):
    found = re.search(rf"{label} = \[?([-+\d.e, ]+)", line)
    return found and [float(it) for it in found[1].split(",")]


def check_figures(case, model):
    """Returns how many nodes showed their counts."""
    rules, lines = to_rules(model), printed_lines(model)
    leaf_of_row = rules.set_index("apply_index").leaf[model.apply(case.X)].tolist()
    answers, n_counted = model.predict(case.X), 0
    for node in model.get_node().walk():
        is_below = [
            it >> max(it.bit_length() - node.number.bit_length(), 0) == node.number for it in leaf_of_row
        ]
        rows, line = np.flatnonzero(np.array(is_below) & (case.weights > 0)), lines[node.number]
        counts = np.bincount(case.y[rows], case.weights[rows], 2)
        for said in (node.rows, printed(line, "rows")):
            assert said is None or np.ravel(said) == len(rows)
        for said in (node.counts and list(node.counts.values()), printed(line, "repartition")):
            assert said is None or said == pytest.approx(counts, abs=1e-7)
        n_counted += node.counts is not None
        for said in (node.metric, printed(line, r"-> \w+")):
            assert said is None or np.ravel(said) == pytest.approx(
                case.metric_of(rows, node.answer), abs=1e-7
            )
        if node.is_leaf:
            assert (answers[rows] == node.answer).all()
            assert (
                printed(line, "answer") == [node.answer]
                or counts.argmax() == node.answer
                or not np.ptp(counts).round(9)
            )
    return n_counted


def check_report(case, model):
    """On the training rows themselves, a report's two figures for a leaf are one."""
    leaves = model.evaluate(**case.rows).leaves
    for name in [it.removesuffix("_train") for it in leaves if it.endswith("_train")]:
        if name == "metric" and case.kind == "own profit":  # whose figure on new rows is of their best answer
            continue
        known = leaves[leaves[f"{name}_train"].notna()]
        assert known[f"{name}_train"].tolist() == pytest.approx(known[name].tolist(), abs=1e-7)


@pytest.mark.parametrize("seed", [*range(56), 254])
def test_every_figure_is_that_of_the_rows_through_a_chain_of_edits(seed, tmp_path):
    case = Case(seed)
    model = CustomDecisionTreeClassifier(**case.parameters).fit(**case.rows)
    assert check_figures(case, model) == model.tree_.n_nodes
    assert not np.isnan(to_rules(model).metric).any()
    for _ in range(6):
        if case.budget and not case.has_set_answer:
            assert case.flagged_share(model) <= case.budget + 1e-9
        check_report(case, model)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The edited tree may not follow|.* for every cut of the root")
            model = case.edited(model, tmp_path)
        assert check_figures(case, model)


@pytest.mark.parametrize("seed", [k for k in range(70) if "capture" in KINDS[k % len(KINDS)]])
def test_a_monotone_budget_holds_and_is_spent(seed):
    case = Case(seed)
    case.parameters |= {"monotonic_cst": DIRECTIONS, "max_depth": 5}
    tree = CustomDecisionTreeClassifier(**case.parameters).fit(**case.rows)
    forest = CustomRandomForestClassifier(10, **case.parameters).fit(**case.rows)
    collapsed = [tree.collapse(it.number) for it in tree.get_node().walk() if not it.is_leaf]
    moved = case.X.loc[case.X.index[:40].repeat(13)].assign(debt=np.tile(np.linspace(-3, 3, 13), 40))
    for model in (tree, forest, tree.grow(**case.rows), *collapsed):
        assert case.flagged_share(model) <= case.budget + 1e-9
        assert np.diff(model.predict(moved).reshape(40, 13)).min() >= 0
    assert case.flagged_share(forest) > case.budget / 3


def test_a_clipped_forest_keeps_its_counts_in_a_file_and_a_pickle(tmp_path):
    X, y, _ = loans(300)
    forest = CustomRandomForestClassifier(6, 4, monotonic_cst=DIRECTIONS, random_state=0).fit(X, y)
    save(forest, tmp_path / "forest.npz")
    for copy in (load(tmp_path / "forest.npz"), pickle.loads(pickle.dumps(forest))):
        for tree, twin in zip(forest.estimators_, copy.estimators_, strict=True):
            assert printed_lines(tree) == printed_lines(twin)
    assert any("probabilities" in line for it in forest.estimators_ for line in printed_lines(it).values())


def test_releasing_an_answer_restores_the_budget():
    X, y, _ = loans(600)
    model = CustomDecisionTreeClassifier(3, Capture(0.1)).fit(X, y)
    for leaf in to_rules(model).leaf:
        assert np.array_equal(model.set_answer(leaf, 1).set_answer(leaf, None).predict(X), model.predict(X))
