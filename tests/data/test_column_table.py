import numpy as np
import pandas as pd

from treesmith.data.column_table import ColumnTable
from treesmith.data.encode import learn_columns
from treesmith.data.values import Values


def test_columns_are_encoded_as_a_dataframes_are():
    codes = Values("category", np.array([0, 1, -1]), ["2", "1"], is_declared=True)
    table = ColumnTable({"size": Values("number", np.array([0.5, np.nan, 2])), "code": codes})
    frame = pd.DataFrame({"size": [0.5, np.nan, 2], "code": pd.Categorical(["2", "1", None])})
    rows = np.array([2, 1, 0])
    (matrix, columns), expected = learn_columns(table.take(rows)), learn_columns(frame.take(rows))
    np.testing.assert_array_equal(matrix, expected[0])
    assert columns == expected[1]
    assert table.native_columns([1])["code"].tolist() == ["2", "1", None]
