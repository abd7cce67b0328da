"""Run each page's Python blocks in order. A text block right after one is what it prints."""

import re
from pathlib import Path

import pytest

import treesmith
from treesmith import metrics

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n*```text\n(.*?)^```$)?", re.DOTALL | re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=name_of
)
def test_the_examples_run_and_print_what_the_page_says(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, printed in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(code, page.name, "exec"), namespace)
        lines = capsys.readouterr().out.splitlines()
        if printed:
            assert [line.rstrip() for line in lines] == [line.rstrip() for line in printed.splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.(?:py|js))`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert len(named) > 50
    in_source = [name for name in named if not (ROOT / name).exists()]
    assert [name for name in in_source if not any((ROOT / "src").rglob(name))] == []


def test_the_demo_compiles_its_metric_and_judges_all_models_alike(capsys):
    demo = {"__name__": "__main__"}
    exec((ROOT / "examples" / "profit.py").read_text("utf-8"), demo)
    model, X, y = demo["model"], demo["X"], demo["y"]
    assert model.metric_compiled_
    assert model.score(X, y) == pytest.approx(demo["by_profit"](model, X, y))
    assert "[3] " in capsys.readouterr().out


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    names = {*treesmith.__all__, *metrics.__all__}
    for estimator in (treesmith.CustomDecisionTreeClassifier, treesmith.CustomRandomForestRegressor):
        methods = {
            name for name in dir(estimator) if not re.match("_|set_.*_request|[gs]et_(params|meta)", name)
        }
        names |= {*estimator().get_params(), *methods} - {"is_forest"}
    assert {name for name in names if not re.search(rf"`{name}\b", reference)} == set()
