import inspect
import pickle
import subprocess
import sys
from dataclasses import replace
from operator import attrgetter
from types import SimpleNamespace

import custom_tree_classifier
import matplotlib
import numpy as np
import pytest
import sklearn
from matplotlib import pyplot
from matplotlib.image import imread
from sklearn.exceptions import NotFittedError

from tests.shared_data import read_data
from tests.views.samples import model_from, passengers, shown
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestRegressor, to_rules, visualize_tree
from treesmith.estimators.restore import as_estimator
from treesmith.views import canvas


@pytest.mark.parametrize(
    ("ours", "module", "name"),
    [
        (
            CustomDecisionTreeClassifier.print_tree,
            "custom_tree_classifier",
            "CustomDecisionTreeClassifier.print_tree",
        ),
        (visualize_tree, "obliquetree.utils", "visualize_tree"),
    ],
)
def test_arguments_come_in_the_order_of_the_library_that_users_move_from(ours, module, name):
    theirs = attrgetter(name)(pytest.importorskip(module))
    names = list(inspect.signature(theirs).parameters)
    assert list(inspect.signature(ours).parameters)[: len(names)] == names


def test_the_titanic_tree_prints_as_in_custom_tree_classifier(capsys):
    table = read_data("titanic").dropna(subset="Age")
    X, y = table[["Pclass", "Age"]].to_numpy(), table["Survived"].to_numpy()
    peer = custom_tree_classifier.CustomDecisionTreeClassifier(max_depth=1)
    peer.fit(X, y, y[:, None])
    options = {"features_names": {0: "Pclass", 1: "Age"}, "digits": 2, "metric_name": "MyMetric"}
    peer.print_tree(**options)
    expected = capsys.readouterr().out
    CustomDecisionTreeClassifier(max_depth=1).fit(X, y).print_tree(**options)
    assert capsys.readouterr().out == expected
    assert "[2] Pclass <= 2.0 -> MyMetric = 0.49 | repartition = [154, 205]" in expected


@pytest.mark.parametrize(
    "names", [{1: "years"}, {"Age": "years"}, ["Pclass", "years"], np.array(["Pclass", "years"])]
)
def test_columns_are_renamed_by_index_name_or_list(capsys, names):
    shown(passengers()).print_tree(features_names=names)
    printed = capsys.readouterr().out
    assert "Pclass <= 2.0" in printed and "years <= 17.5" in printed


def test_any_tree_of_a_forest_can_be_seen(capsys, tmp_path):
    model = passengers()
    forest = shown(replace(model, trees=model.trees + model_from([7, 8], "ab").trees, is_forest=True))
    forest.print_tree(tree_index=1, show_metric=False)
    assert capsys.readouterr().out == "Tree 1 of a forest of 2\n[1] | repartition = [7, 8]\n"
    for name in ("tree.svg", "tree.html"):
        visualize_tree(forest, tree_index=1, save_path=tmp_path / name)
        assert "15 rows" in (tmp_path / name).read_text(encoding="utf-8")


def test_the_rules_of_a_fitted_forest_cover_every_leaf():
    X = np.random.default_rng(0).normal(size=(50, 2))
    forest = CustomRandomForestRegressor(n_estimators=3, bootstrap=False, random_state=0).fit(X, X[:, 0])
    assert to_rules(forest).groupby("tree")["rows"].sum().tolist() == [50, 50, 50]


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF"), ("a.html", b"<!doctype")],
)
def test_the_suffix_chooses_the_format_even_for_a_lone_leaf(tmp_path, name, start):
    visualize_tree(shown(model_from([1, 2], "a")), save_path=str(tmp_path / name))
    assert (tmp_path / name).read_bytes().startswith(start)


def test_figsize_and_dpi_set_the_pixels(tmp_path):
    visualize_tree(shown(passengers()), save_path=tmp_path / "tree.png", figsize=(8, 4.5), dpi=80)
    assert imread(tmp_path / "tree.png").shape[:2] == (360, 640)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_names": ["a"]}, "1 feature names for a model of 2"),
        ({"feature_names": {"Agee": "a"}}, "no column 'Agee'"),
        ({"max_cat": 0}, "max_cat must be"),
        ({"max_depth": 1.5}, "max_depth must be"),
        ({"tree_index": 1}, "numbered 0 to 0"),
        ({"figsize": (1, -1)}, "figsize must be"),
        ({"dpi": "high"}, "dpi must be"),
        ({"save_path": "tree.docx"}, r"end it in one of \.png"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        visualize_tree(shown(passengers()), **options)


@pytest.mark.parametrize("see", [visualize_tree, to_rules, CustomDecisionTreeClassifier.print_tree])
def test_only_fitted_models_can_be_seen(see):
    with pytest.raises(NotFittedError):
        see(CustomDecisionTreeClassifier())
    with pytest.raises(TypeError, match="but got a dict"):
        see({})


def test_a_failed_picture_leaves_the_old_file(tmp_path):
    path = tmp_path / "tree.png"
    path.write_text("old")
    with pytest.raises(ValueError, match="too large"):
        visualize_tree(shown(passengers()), save_path=path, figsize=(1e6, 1))
    assert path.read_text() == "old"


def test_the_users_matplotlib_settings_neither_change_nor_spoil_the_picture(tmp_path):
    visualize_tree(shown(passengers()), save_path=tmp_path / "plain.png", dpi=50)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black", "savefig.bbox": "tight"}):
        before = dict(matplotlib.rcParams), pyplot.get_fignums()
        visualize_tree(shown(passengers()), save_path=tmp_path / "styled.png", dpi=50)
        assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == before
    np.testing.assert_array_equal(imread(tmp_path / "styled.png"), imread(tmp_path / "plain.png"))


def test_without_a_path_a_window_opens_where_there_can_be_one(monkeypatch):
    on_screen = []
    monkeypatch.setattr(canvas, "has_window", lambda: True)
    monkeypatch.setattr(pyplot, "show", lambda: on_screen.append(pyplot.gcf()))
    figure = visualize_tree(shown(passengers()))
    pyplot.close(figure)
    assert on_screen == [figure]


def test_a_notebook_shows_the_picture_once_in_each_cell(monkeypatch):
    images, shell = [], SimpleNamespace(kernel=None, execution_count=1)
    monkeypatch.setattr(canvas, "_notebook", lambda: shell)
    display = SimpleNamespace(display=images.append, Image=lambda data, retina: data[:4])
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    figure = visualize_tree(shown(passengers()))
    figure._ipython_display_()  # as the value of the cell
    assert images == [b"\x89PNG"]
    shell.execution_count = 2
    figure._ipython_display_()
    assert len(images) == 2


def test_text_and_pages_need_neither_matplotlib_nor_pandas(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(shown(passengers())))
    program = """if True:
        import pickle, sys
        sys.modules["matplotlib"] = sys.modules["pandas"] = None
        from treesmith import to_rules, visualize_tree
        model = pickle.load(open(sys.argv[1] + "/model", "rb"))
        visualize_tree(model, save_path=sys.argv[1] + "/tree.html")
        model.print_tree(show_delta=False)
        for see in (visualize_tree, to_rules):
            try:
                see(model)
            except ImportError as error:
                print(error)
    """
    printed = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True
    ).stdout
    for words in ("Pclass <= 2.0", "pip install matplotlib", "pip install pandas"):
        assert words in printed


def test_a_notebook_shows_a_fitted_model_as_a_page_and_an_unfitted_one_as_scikit_learn_does():
    fitted, unfitted = as_estimator(passengers()), CustomDecisionTreeClassifier()
    for html in (fitted._repr_mimebundle_()["text/html"], fitted._repr_html_()):
        assert html.startswith("<iframe")
    for html in (unfitted._repr_mimebundle_()["text/html"], unfitted._repr_html_()):
        assert "sk-estimator" in html
    with sklearn.config_context(display="text"):
        assert list(fitted._repr_mimebundle_()) == ["text/plain"]
        assert not hasattr(fitted, "_repr_html_")
