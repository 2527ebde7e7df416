import onnx
import pytest

from ort_treeop.cli.main import main


@pytest.fixture
def inspect(tmp_path, capsys):
    """Run the command on a model or a path, expect a status, and return what it printed."""

    def run(model, *options, status=0):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, tmp_path / "model.onnx")
            model = tmp_path / "model.onnx"
        found = main(["inspect", *map(str, (model, *options))])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run
