import pickle

import lightgbm as lgb
import onnx
import pytest

from ort_treeop import convert
from ort_treeop.cli.main import main
from tests.convert.fuzz_parsers import sample_files


@pytest.fixture
def source(tmp_path):
    (tmp_path / "model.json").write_bytes(sample_files()["xgboost.json"])
    return tmp_path / "model.json"


def run(source, output, *options):
    return main(["convert", str(source), "-o", str(output), *options])


def test_the_options_reach_the_converter(source, tmp_path):
    options = ["--dtype", "float64", "--rounds", "1", "--raw-scores", "--missing", "-999"]
    assert run(source, tmp_path / "out.onnx", *options) == 0
    expected = convert(source, dtype="float64", rounds=1, raw_scores=True, missing=-999)
    assert onnx.load(tmp_path / "out.onnx") == expected


def test_a_refusal_leaves_no_output_and_keeps_an_old_one(source, tmp_path, capsys):
    source.write_bytes(source.read_bytes()[:500])
    (tmp_path / "old.onnx").write_text("old")
    assert run(source, tmp_path / "old.onnx") == run(source, tmp_path / "new.onnx") == 2
    assert "cut off" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "old.onnx"]
    assert (tmp_path / "old.onnx").read_text() == "old"


def test_the_source_is_never_overwritten(source):
    assert run(source, source) == 2
    assert source.read_bytes() == sample_files()["xgboost.json"]


def test_a_pickle_needs_its_flag(tmp_path, capsys):
    booster = lgb.Booster(model_str=sample_files()["lightgbm.txt"].decode())
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(booster))
    assert run(tmp_path / "model.pkl", tmp_path / "out.onnx") == 2
    assert "--allow-pickle" in capsys.readouterr().err
    assert run(tmp_path / "model.pkl", tmp_path / "out.onnx", "--allow-pickle") == 0
    assert onnx.load(tmp_path / "out.onnx") == convert(booster)
