"""No command's output destroys a file that the user meant to keep."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from ort_treeop import TreeOpError
from ort_treeop.cli.main import main
from ort_treeop.files import atomic_output

MODELS = Path(__file__).parent.parent / "models"


def write(path):
    with atomic_output(path) as draft:
        draft.write_text("new\n")


@pytest.mark.skipif(not Path("/dev/stdout").exists(), reason="there is no /dev/stdout")
def test_redirected_standard_output_keeps_what_it_holds(capfd):
    os.write(1, b"before\n")
    write("/dev/stdout")
    os.write(1, b"after\n")
    assert capfd.readouterr().out == "before\nnew\nafter\n"


@pytest.mark.parametrize("protected", ["out.csv", "."])
def test_a_read_only_file_or_folder_is_refused(protected, tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_text("old")
    (tmp_path / protected).chmod(0o555)
    # Root may write anything, so answer as for the file's owner.
    monkeypatch.setattr(os, "access", lambda path, _: bool(path.stat().st_mode & stat.S_IWUSR))
    with pytest.raises(TreeOpError, match=r"out\.csv: .* read-only"):
        write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"


@pytest.mark.parametrize(
    "command",
    [["inspect", "--tree", "0", "-o"], ["convert", "-o"], ["check", "--json"]],
    ids=lambda command: command[0],
)
class TestEachCommand:
    def test_leaves_its_model_alone(self, command, tmp_path):
        model = shutil.copy(MODELS / "wine_tree.onnx", tmp_path / "model.onnx")
        (tmp_path / "link.dot").symlink_to(model)
        assert main([*command, str(tmp_path / "link.dot"), str(model)]) == 2
        assert model.read_bytes() == (MODELS / "wine_tree.onnx").read_bytes()

    def test_refuses_a_loop_of_links(self, command, tmp_path, capsys):
        (tmp_path / "loop.dot").symlink_to("loop.dot")
        assert main([*command, str(tmp_path / "loop.dot"), str(MODELS / "wine_tree.onnx")]) == 2
        assert "loop.dot: its links form a loop" in capsys.readouterr().err
