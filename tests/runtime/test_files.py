import os
import stat
import subprocess
import sys

import pytest

from treesmith.runtime.files import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(RuntimeError), replacing(path) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_keeps_its_suffixes_and_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with replacing(tmp_path / "out.csv.gz") as temporary:
        assert temporary.suffixes == [".csv", ".gz"]
        temporary.write_text("new")
    assert (tmp_path / "out.csv.gz").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_link_is_followed_and_a_private_file_stays_private(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(mode=0o600)
    link.symlink_to(real)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert real.read_text() == "new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


@pytest.mark.skipif(not os.path.exists("/dev/stdout"), reason="needs /dev/stdout")
def test_standard_output_is_written_whether_it_is_a_pipe_or_a_file(tmp_path):
    code = "from treesmith.runtime.files import replacing\n"
    code += "with replacing('/dev/stdout') as p: p.write_text('new')"
    command = [sys.executable, "-c", code]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"new"
    log = tmp_path / "log"
    log.write_text("old ")
    with log.open("a") as output:
        subprocess.run(command, stdout=output, check=True)
    assert log.read_text() == "old new"


@pytest.mark.parametrize(("name", "cause"), [("absent/out.json", "no folder"), (".", "it is a folder")])
def test_a_path_that_cannot_be_written_is_named(tmp_path, name, cause):
    with pytest.raises(OSError, match=cause), replacing(tmp_path / name):
        pass
