"""What the vendors' manuals require of dialects whose databases the tests do not run."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sqlglot

from tests.databases import open_database
from tests.random_trees import COLUMNS, random_model
from treesmith import (
    CategorySplit,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    Leaf,
    Split,
    build_tree,
    to_sql,
)
from treesmith.estimators.restore import as_estimator

NOT_RUN = ["athena", "bigquery", "databricks", "oracle", "redshift", "snowflake", "spark", "trino", "tsql"]


def stump(name="x", missing="right"):
    return build_tree(Split(name, 1.0, Leaf(0.0), Leaf(1.0), missing))


def category_stump(*categories):
    return build_tree(CategorySplit("x", categories, Leaf(0.0), Leaf(1.0)))


def nesting(text):
    return max(np.cumsum([1 if word == "CASE" else -1 for word in re.findall(r"\b(CASE|END)\b", text)]))


@pytest.mark.parametrize("dialect", NOT_RUN)
def test_the_expression_parses_and_keeps_its_names_and_categories(dialect):
    categories = ("007", "100%", "O'Hara", "o'hara", 'say "hi"')
    columns = (*COLUMNS[1:7], replace(COLUMNS[7], categories=categories), COLUMNS[8])
    model = random_model(5, forest=True, classifier=True, depth=6, columns=columns)
    names = [re.sub(r"[.\\]", "_", str(name)) for name in model.schema.names]  # which BigQuery forbids
    parsed = sqlglot.parse_one(to_sql(as_estimator(model), dialect, feature_names=names), read=dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column) if column.this.quoted} == set(names)
    texts = {node.name for node in parsed.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert {text.removesuffix("|") for text in texts} >= set(categories)


def test_tsql_nests_no_more_than_ten_cases():
    rows = pd.DataFrame({"x": np.arange(4096.0)})
    tree = CustomDecisionTreeRegressor(max_depth=12).fit(rows, rows["x"])
    text = to_sql(tree, "tsql")
    assert nesting(text) <= 10 < nesting(to_sql(tree, "duckdb"))
    with open_database("sqlite") as database:  # which reads this much of T-SQL as SQL Server does
        rows.loc[0] = np.nan
        database.load(rows)
        assert database.evaluate(text) == tree.predict(rows).tolist()


def test_tsql_votes_without_the_greatest_that_older_servers_lack():
    rows = pd.DataFrame({"x": np.arange(30.0)})
    forest = CustomRandomForestClassifier(4, max_depth=1, random_state=0).fit(rows, np.arange(30) // 10)
    text = to_sql(forest, "tsql")
    assert "GREATEST" not in text
    with open_database("postgres") as database:
        database.load(rows)
        assert database.evaluate(sqlglot.transpile(text, "tsql", "postgres")[0]) == list(forest.predict(rows))


@pytest.mark.parametrize(
    ("dialect", "category", "condition"),
    [
        (
            "tsql",
            "東京 ",
            "(CAST([x] AS NVARCHAR(MAX)) + N'|') COLLATE Latin1_General_100_BIN2 IN (N'東京 |')",
        ),
        ("tsql", "\\\n", "IN (CAST(0x5C000A007C00 AS NVARCHAR(MAX)))"),  # a literal would lose both
        ("oracle", "é😀", "TO_NCHAR(\"X\") COLLATE BINARY IN (UNISTR('\\00E9\\D83D\\DE00'))"),
        ("redshift", "a ", "|| '|', 'case_sensitive') IN ('a |')"),
        ("spark", "${x}", "IN (CAST(X'247B787D' AS STRING))"),
    ],
)
def test_text_is_compared_exactly(dialect, category, condition):
    assert condition in to_sql(category_stump(category), dialect)


def test_oracle_lists_at_most_a_thousand_values():
    text = to_sql(category_stump(*range(2500)), "oracle")
    lists = [node.expressions for node in sqlglot.parse_one(text, read="oracle").find_all(sqlglot.exp.In)]
    assert sorted(map(len, lists)) == [500, 1000, 1000]


@pytest.mark.parametrize("dialect", ["oracle", "snowflake"])
def test_a_plain_name_is_in_upper_case_unless_it_is_given_exactly(dialect):
    assert '"INCOME"' in to_sql(stump("income"), dialect)
    assert '"net income"' in to_sql(stump("net income"), dialect)
    assert '"income"' in to_sql(stump("income"), dialect, feature_names=["income"])
    assert '"income"' in to_sql(stump("income"), f"{dialect}, normalization_strategy=case_sensitive")


@pytest.mark.parametrize("dialect", ["postgres, version=15", "PostgreSQL", "redshift", "snowflake", "oracle"])
def test_nan_is_guarded_wherever_it_ranks_above_every_number(dialect):
    assert re.search(r"NULLIF\(.*NAN.*\) >", to_sql(stump(missing="left"), dialect).upper())


def test_names_that_differ_only_in_case_are_refused_where_they_are_one():
    model = build_tree(Split("a", 1.0, stump("A").get_node(1), Leaf(2.0)))
    with pytest.raises(ValueError, match=r"'a' and 'A' are one name to duckdb.*feature_names"):
        to_sql(model)
    assert '"A_1"' in to_sql(model, feature_names={"A": "A_1"})
    for dialect in ("postgres", "snowflake"):
        assert set(re.findall(r'"(\w)"', to_sql(model, dialect))) == {"a", "A"}


def test_an_empty_name_is_refused_unless_it_is_replaced_or_the_database_allows_it():
    with pytest.raises(ValueError, match=r"name is empty, which duckdb does not allow.*feature_names"):
        to_sql(stump(""))
    assert '"first"' in to_sql(stump(""), feature_names={"": "first"})
    with closing(sqlite3.connect(":memory:")) as database:
        query = f'SELECT {to_sql(stump(""), "sqlite")} FROM (SELECT 0 AS "" UNION ALL SELECT 2)'
        assert database.execute(query).fetchall() == [(0.0,), (1.0,)]


@pytest.mark.parametrize(
    ("model", "dialect", "message"),
    [
        (stump, "hive", "not known to agree with predict; give one of athena, "),
        (lambda: stump("${x}"), "spark", r"Column '\$\{x\}'.*feature_names"),
        (lambda: stump('a"b'), "oracle", "cannot quote"),
        (lambda: category_stump(""), "oracle", "Column 'X' has the empty string"),
        (lambda: category_stump("a" * 2**20), "bigquery", "may have 1,048,576"),
    ],
)
def test_what_a_database_cannot_do_is_refused(model, dialect, message):
    with pytest.raises(ValueError, match=message):
        to_sql(model(), dialect)
