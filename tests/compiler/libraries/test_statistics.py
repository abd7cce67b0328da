import pytest

from tests.compiler.libraries.comparing import assert_agrees


@pytest.mark.parametrize("name", ["mean", "fmean", "median", "variance", "pvariance", "stdev", "pstdev"])
def test_the_statistics_module_compiles_on_arrays_and_lists(name):
    assert_agrees(
        f"[statistics.{name}(x), statistics.{name}(t[t > 0.5].tolist())]", is_over_sums=name != "median"
    )
