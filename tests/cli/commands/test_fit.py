import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score

from treesmith import CustomDecisionTreeClassifier, load
from treesmith.cli.main import main
from treesmith.cli.validation import KeyedSplit
from treesmith.metrics import Cost
from treesmith.tree.tree import OBLIQUE

FEATURES = ["income", "branch", "home", "opened", "amount"]
METRICS = """
import numpy as np
from treesmith.metrics import MetricBase

class Profit(MetricBase):
    greater_is_better = True

    def __init__(self, margin=0.3):
        self.margin = margin

    def compute_prediction(self, data):
        return [np.mean(np.where(data[:, 0] == 1, -data[:, 1], self.margin * data[:, 1])), 0.0]

    def compute_metric(self, data):
        return max(self.compute_prediction(data))

class Broken(Profit):
    def compute_metric(self, data):
        return data.no_such_method()
"""


def features_of(path="model.json"):
    return load(path).model_.schema.names


def printed_scores(result, measure):
    """The model's figure and the constant answer's."""
    return [float(text) for text in re.search(rf"\n  {measure} +(\S+) +(\S+)", result.out).groups()]


def test_fit_prints_the_columns_the_tree_and_the_score_and_saves_the_library_s_tree(loans, run, capsys):
    result = run("fit loans.csv --target bad --max-depth 3 -o model.json")
    assert re.search(r"income +feature +number, .* \d+ missing", result.out)
    assert re.search(r"branch +feature +text, 3 categories", result.out)
    assert re.search(r"opened +feature +date, 2024-01-01 to 2024-02-29", result.out)
    expected = CustomDecisionTreeClassifier(3).fit(loans[FEATURES], loans["bad"])
    expected.print_tree(show_answer=True)
    assert capsys.readouterr().out in result.out
    assert load("model.json").predict_proba(loans).tolist() == expected.predict_proba(loans).tolist()
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    accuracy = cross_val_score(expected, loans[FEATURES], loans["bad"], cv=folds).mean()
    majority = loans["bad"].value_counts(normalize=True).max()
    assert printed_scores(result, "accuracy") == pytest.approx([accuracy, majority], abs=1e-3)


def test_a_european_export_gives_the_clean_file_s_model(loans, run):
    run("fit loans.csv --target bad --cv 0 -o clean.json")
    text = loans.to_csv(index=False, sep=";", decimal=",", na_rep="N/A", date_format="%d.%m.%Y")
    Path("saved.csv").write_text("Loans by branch\n\n" + text)
    printed = run("fit saved.csv --target bad --cv 0 -o model.json").out
    assert "'N/A' read as missing; decimal comma" in printed
    assert run("show model.json").out == run("show clean.json").out


def test_identifiers_are_left_out_or_warned_of(loans, run):
    loans.assign(person=[f"person {k}" for k in range(300)], serial=range(500, 800)).to_csv("loans.csv")
    result = run("fit loans.csv --target bad --cv 0 -o model.json")
    assert features_of() == [*FEATURES, "serial"]
    assert re.search("person +left out +an identifier", result.out)
    assert "'serial' may be an identifier" in result.err
    assert run("fit loans.csv --target bad --cv 0 --keep LoanId,serial -o model.json").err == ""
    assert features_of() == ["LoanId", *FEATURES, "serial"]


def test_columns_are_chosen_and_typed_by_name(loans, run):
    loans.rename(columns={"home": "owns, or rents"}).to_csv("loans.csv", index=False)
    run("fit loans.csv --target BAD --cv 0 -o model.json --drop income,opened --drop", "owns, or rents")
    assert features_of() == ["branch", "amount"]
    run("fit loans.csv --target bad --cv 0 -o model.json --features amount,home", error="no column 'home'")
    run("fit loans.csv --target bad --cv 0 -o model.json --features amount --text amount")
    assert [column.kind for column in load("model.json").model_.schema.columns] == ["category"]


@pytest.mark.parametrize(
    ("values", "flags", "classes"),
    [
        ([1.0, 2.0, 3.0], "", [1, 2, 3]),
        ([1, 2, 3], "--task regress", None),
        ([1, 2, 3], "--metric mse", None),
        ([0.5, 1.5, 2.5], "", None),
        (range(100), "", None),
        (range(25), "--task classify", list(range(25))),
        (["no", "yes", "yes"], "", ["no", "yes"]),
        (["no", "yes"], "--task regress", None),
        ([True, False], "", [False, True]),
    ],
)
def test_the_target_tells_classes_from_amounts(loans, run, values, flags, classes):
    loans.assign(bad=np.resize(values, 300)).to_csv("loans.csv", index=False)
    run(f"fit loans.csv --target bad --cv 0 {flags} -o model.json")
    found = load("model.json").model_.schema.classes
    assert repr(found if found is None else found.tolist()) == repr(classes)


def test_a_built_in_metric_takes_its_columns_which_are_then_no_features(loans, run):
    result = run("fit loans.csv --target bad --metric cost:fp=900,fn=Amount --max-depth 2 -o model.json")
    assert features_of() == FEATURES[:-1]
    expected = CustomDecisionTreeClassifier(2, Cost(fp=900, fn="amount"), random_state=0)
    expected.fit(loans[FEATURES[:-1]], loans["bad"], loans[["amount"]])
    assert load("model.json").predict(loans).tolist() == expected.predict(loans).tolist()
    cost, constant = printed_scores(result, "Cost")
    assert 0 < cost < constant
    evaluated = run("evaluate model.json loans.csv").out
    assert evaluated == f"{expected.evaluate(loans, loans['bad'], loans[['amount']])}\n"
    run("fit loans.csv --target bad --metric cost:fn=amount --keep amount --cv 0 -o model.json")
    assert features_of() == FEATURES


@pytest.mark.parametrize(
    ("flags", "measure"),
    [
        ("--metric fbeta:beta=2", "FBeta"),
        ("--metric capture:budget=0.2,amount=amount", "Capture"),
        ("--metric cost:matrix=[[0,1],[5,0]] --trees 3", "Cost"),
        ("--metric profit --metric-columns LoanId,amount", "Profit"),
        ("--metric uplift:treatment=home,control=own,min_per_arm=5", "Uplift"),
        ("--metric entropy --weight amount --class-weight balanced", "Brier score"),
        ("--search refine --decreasing income", "accuracy"),
        ("--metric error --search optimal --time-limit none", "accuracy"),
        ("--ccp-alpha cv --time opened", "accuracy"),
        ("--ccp-alpha cv --group opened", "accuracy"),
    ],
)
def test_the_library_s_features_are_within_reach(loans, run, flags, measure):
    result = run(f"fit loans.csv --target bad --max-depth 2 --cv 2 -o model.npz {flags}")
    assert np.isfinite(printed_scores(result, measure)).all()
    assert result.err == ""
    assert f"\n{measure}: " in run("evaluate model.npz loans.csv").out


def test_oblique_splits_are_within_reach(loans, run):
    loans.assign(bad=loans["amount"] > 100 * loans["income"] - 2500).dropna().to_csv("loans.csv", index=False)
    run("fit loans.csv --target bad --max-depth 1 --oblique-features 2 --cv 0 -o model.json")
    assert load("model.json").tree_.kind[0] == OBLIQUE


@pytest.mark.parametrize("labels", [[0, 1], ["fine", "lost"]])
def test_a_metric_from_a_file_gets_its_columns_in_order_and_is_never_run_unasked(loans, run, labels):
    Path("mine.py").write_text(METRICS)
    loans.assign(bad=np.take(labels, loans["bad"])).to_parquet("loans.parquet")
    metric = "--metric mine.py:Profit:margin=0.5"
    result = run(
        f"fit loans.parquet --target bad {metric} --metric-columns bad,amount --trees 5 -o model.npz"
    )
    assert features_of("model.npz") == FEATURES[:-1]
    earned, constant = printed_scores(result, "Profit")
    assert earned > constant
    lends = load("model.npz").predict(loans) == labels[0]
    expected = (lends * loans["amount"] * np.where(loans["bad"], -1, 0.5)).mean()
    printed = re.search(r"Profit: ([\d.]+)", run(f"evaluate model.npz loans.parquet {metric}").out)
    assert float(printed[1]) == pytest.approx(expected, rel=1e-3)
    Path("mine.py").write_text("raise SystemExit(9)")
    assert "give --metric mine.py:Profit:margin=0.5" in run("evaluate model.npz loans.parquet").err


@pytest.mark.parametrize(("code", "name"), [(METRICS, "Broken"), ("import numpy\n1 / 0", "Profit")])
def test_only_the_user_s_own_exception_has_a_traceback(loans, capsys, code, name):
    Path("mine.py").write_text(code)
    assert (
        main(f"fit loans.csv --target bad --metric mine.py:{name} --metric-columns bad,amount".split()) == 1
    )
    assert re.search(r'(?s)Traceback.*mine.py", line \d+.*your metric raised', capsys.readouterr().err)


def test_folds_by_group_are_those_of_scikit_learn(loans, run):
    result = run("fit loans.csv --target bad --group branch --max-depth 2 -o model.json")
    assert "3 folds by group (branch)" in result.out
    X, y = loans[features_of()], loans["bad"]
    assert "branch" not in X
    tests = [test for _, test in GroupKFold(3).split(X, y, loans["branch"])]
    scores = cross_val_score(CustomDecisionTreeClassifier(2), X, y, groups=loans["branch"], cv=GroupKFold(3))
    assert printed_scores(result, "accuracy")[0] == pytest.approx(
        np.average(scores, weights=list(map(len, tests))), abs=1e-3
    )


def test_folds_by_time_learn_only_from_strictly_earlier_rows():
    times = np.random.default_rng(0).integers(12, size=100)
    pairs = list(KeyedSplit(5, by_time=True).split(times, times, times))
    assert len(pairs) == 5
    assert all(times[train].max() < times[test].min() for train, test in pairs)
    assert len(np.unique(np.concatenate([test for _, test in pairs]))) == (times >= 2).sum()


def test_a_class_of_one_row_does_not_stop_the_cross_validation(loans, run):
    loans.assign(bad=[2, *loans["bad"][1:]]).to_csv("loans.csv", index=False)
    result = run("fit loans.csv --target bad --max-depth 2")
    assert "leaves out 1 of its rows" in result.err
    assert printed_scores(result, "accuracy")[0] > 0.7


def test_a_large_file_is_cross_validated_on_a_sample(loans, run, monkeypatch):
    monkeypatch.setattr("treesmith.cli.validation.MAX_VALIDATED_ROWS", 200)
    assert "on a sample of 200 rows" in run("fit loans.csv --target bad -o model.json").out
    assert load("model.json").tree_.n_rows[0] == 300


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--target badd", "did you mean 'bad'"),
        ("--target income", "rows have none), but every row needs a target"),
        ("--target home --task regress", "a regression needs numbers"),
        ("--target bad --keep bad", "cannot also be a feature"),
        ("--target bad --trees 5", "save a forest as -o model.npz"),
        ("--target bad --metric gain", "give FILE.py:Class or one of gini"),
        ("--target bad --metric absent.py:Profit", "absent.py: No such file"),
        ("--target bad --metric mine.py:Proft", "it has Profit, Broken"),
        ("--target bad --metric cost:pf=1", "'pf'"),
        ("--target bad --metric cost:fn=income", "column 'income' has no value"),
        ("--target bad --metric-columns amount", "needs a --metric"),
        ("--target bad --time home", "--time needs dates or numbers"),
        ("--target bad --max-depth -1", "max_depth"),
        ("--target bad --drop income,branch,home,opened,amount", "No column is left"),
    ],
)
def test_a_fit_that_cannot_be_done_says_why_and_keeps_the_old_model(loans, run, flags, error):
    Path("mine.py").write_text(METRICS)
    Path("model.json").write_text("old")
    run(f"fit loans.csv -o model.json {flags}", error=error)
    assert Path("model.json").read_text() == "old"


def test_evaluate_reads_the_target_as_in_training(loans, run):
    run("fit loans.csv --target bad --max-depth 2 --cv 0 -o model.json")
    clean = run("evaluate model.json loans.csv").out
    assert clean == f"{load('model.json').evaluate(loans, loans['bad'])}\n"
    loans.assign(bad=None, outcome=loans["bad"] * 1.0).to_csv("new.csv", index=False)
    assert run("evaluate model.json new.csv --target outcome").out == clean
    run("evaluate model.json new.csv", error="every row needs a target")
    run("evaluate model.json new.csv --target home", error="but the model's classes are 0, 1")


def test_the_optimal_search_speaks_of_options_and_names_its_conditions(loans, run):
    command = "fit loans.csv --target bad --search optimal --cv 0"
    run(command, error="--max-depth is 5. Use --max-depth 2, or --metric error for a deeper tree.")
    note = "no tree of depth 2 with at least 20 rows in each leaf does better"
    assert note in run(f"{command} --max-depth 2 --min-samples-leaf 20 -o model.json").out
    assert note in run("show model.json").out


def test_a_column_cannot_both_rise_and_fall(loans, run):
    line = "fit loans.csv --target bad --increasing income,amount --decreasing income"
    run(line, error="'income' cannot be both --increasing and --decreasing")
