import json.decoder

import pytest

from treesmith.runtime.extras import require


def test_an_installed_module_is_returned():
    assert require("json.decoder", "plot") is json.decoder


def test_a_missing_library_is_named_with_its_install_command():
    with pytest.raises(ModuleNotFoundError, match=r"'plot' extra.*pip install absent_library$"):
        require("absent_library.part", "plot")


def test_a_broken_library_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "broken_library.py").write_text("import its_absent_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="No module named 'its_absent_dependency'"):
        require("broken_library", "plot")
