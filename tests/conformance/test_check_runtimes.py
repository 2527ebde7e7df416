"""`ort-treeop check` without a model."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from ort_treeop import backend
from ort_treeop.cli.main import main
from ort_treeop.conformance.cases import all_cases
from ort_treeop.conformance.report import table

PATIENT = ["--timeout", "120"]


def cells(line):
    return [cell.strip() for cell in line.split("|")[1:-1]]


def test_the_plugin_passes_every_case(capsys):
    assert main(["check", *PATIENT]) == 0
    out, err = capsys.readouterr()
    total = len(all_cases())
    assert ["all", str(total), f"{total} pass"] in map(cells, out.splitlines())
    assert err.count("Checked") == 4


@pytest.mark.parametrize(
    "words",
    [["plugin", "builtin"], ["plugin", "--runtime", "builtin, plugin"]],
)
def test_several_runtimes_stand_side_by_side(capsys, stand_in_builtin, words):
    stand_in_builtin("caps scores at 0.5")
    assert (
        main(["check", *PATIENT, "--only", "Softmax_two_targets_float", "--runtime", *words]) == 1
    )
    out = capsys.readouterr().out
    rows = [cells(line) for line in out.splitlines()]
    assert ["Feature", "Cases", "plugin", "builtin"] in rows
    assert ["transforms", "2", "2 pass", "2 wrong"] in rows
    assert "expected [0.2689414, 0.7310586] for X = [0.0], got [0.2689414" in out


def test_ruling_otherwise_does_not_fail(capsys, stand_in_builtin):
    stand_in_builtin("refuses")
    assert main(["check", *PATIENT, "--only", "n_targets_absent", "--runtime", "builtin"]) == 0
    assert "3 differs" in capsys.readouterr().out


@pytest.mark.parametrize("path", ["ort_treeop:backend", "onnxruntime.backend"])
def test_any_onnx_backend_can_be_checked(capsys, path):
    assert main(["check", *PATIENT, "--only", "official", "--runtime", path]) == 0
    assert "2 pass" in capsys.readouterr().out


def test_crashes_and_hangs_are_results(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parent)  # A backend in the current folder is found.
    files = ["--json", str(tmp_path / "out.json"), "--junit", str(tmp_path / "out.xml")]
    words = ["--runtime", "unruly_backend", "--only", "_plain_double", "--timeout", "4"]
    assert main(["check", *words, *files]) == 1
    assert "\x1b" not in capsys.readouterr().out

    document = json.loads((tmp_path / "out.json").read_text())
    cases = document["runtimes"][0]["cases"]
    assert not document["passed"]
    assert [case["status"] for case in cases] == [
        "pass",
        "crashed",
        "hung",
        "refused",
        "wrong",
        "pass",
    ]
    assert "Abort" in cases[1]["got"]
    assert (cases[4]["expected"], cases[4]["got"]) == ("[2.0] for X = [1.0]", "[3.0] (3 of 3 rows)")

    (suite,) = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["6", "2", "2"]
    assert "no <GT>" in suite.find("testcase[@name='gt_plain_double']/failure").get("message")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--runtime", "no_such_runtime"], "No module named 'no_such_runtime'"),
        (["--runtime", "builtin", "json"], "it has no prepare()"),
        (["--only", "nothing like this"], "no case has 'nothing like this'"),
        (["--timeout", "nan"], "--timeout must be"),
        (["--json", "missing/out.json"], "does not exist"),
        (["--json", "same", "--junit", "./same"], "different files"),
        (["--export", "cases", "--json", "out.json"], "--export runs nothing"),
    ],
)
def test_a_mistaken_command_is_refused(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["check", *words]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_exported_cases_are_read_by_onnxs_own_loader(tmp_path):
    assert main(["check", "--export", str(tmp_path)]) == 0
    tests = {kind: load_model_tests(str(tmp_path), kind) for kind in ("spec", "rulings", "invalid")}
    assert sum(map(len, tests.values())) == len(all_cases())
    assert not list(tmp_path.glob("invalid/*/*/output_*"))
    for test in tests["spec"] + tests["rulings"]:
        folder = Path(test.model_dir)
        X, *expected = (
            onnx.numpy_helper.to_array(onnx.load_tensor(path))
            for path in sorted(folder.glob("test_data_set_0/*.pb"))
        )
        outputs = backend.run_model(onnx.load(folder / "model.onnx"), [X], threads=1)
        for got, right in zip(outputs, expected, strict=True):
            if right.dtype.kind == "f":
                np.testing.assert_allclose(got, right, test.rtol, test.atol, strict=True)
            else:
                assert got.tolist() == right.tolist()


def test_the_documented_table_counts_todays_cases():
    page = (Path(__file__).parents[2] / "docs" / "compliance.md").read_text()
    documented = [cells(line)[:2] for line in page.splitlines()]
    _, _, *rows = table(all_cases(), [])
    assert [cells(row) for row in rows if cells(row) not in documented] == []
