"""The recipe in docs/spark.md, as printed, on two worker processes."""

import collections
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ort_treeop import Predictor, convert
from tests.predict.test_dask import NOTE_SESSIONS
from tests.predict.trainers import new_model
from tests.real_tables import TEXT, credit
from tests.test_docs import ROOT, blocks

pytestmark = pytest.mark.java


def test_the_recipe_gives_local_bits_with_one_session_a_worker(tmp_path):
    pytest.importorskip("pyspark", reason="needs Java and the test-java extra")
    table, status = credit(slice(1200))
    model = new_model("lightgbm", "Classifier").fit(
        table.astype(dict.fromkeys(TEXT, "category")), status
    )
    Path(tmp_path, "model.onnx").write_bytes(convert(model).SerializeToString())
    Path(tmp_path, "rows").mkdir()
    for part in range(8):
        table.assign(id=range(1200))[part::8].to_parquet(
            tmp_path / "rows" / f"{part}.parquet", index=False
        )
    Path(tmp_path, "recipe.py").write_text(*blocks("docs/spark.md", "python"))
    Path(tmp_path, "noting_daemon.py").write_text(
        NOTE_SESSIONS.format(folder=str(tmp_path))
        + "\nfrom pyspark import daemon\ndaemon.manager()"
    )
    settings = {
        "spark.ui.enabled": "false",
        "spark.python.daemon.module": "noting_daemon",
        "spark.sql.files.minPartitionNum": 8,
        "spark.sql.files.maxPartitionBytes": "1m",
    }
    options = " ".join(f"--conf {name}={value}" for name, value in settings.items())
    environment = os.environ | {
        "PYSPARK_SUBMIT_ARGS": f"--master local[2] {options} pyspark-shell",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)]),
    }
    subprocess.run(
        [sys.executable, "recipe.py"], cwd=tmp_path, env=environment, check=True, timeout=300
    )

    created, ran = (
        collections.Counter((tmp_path / f"{n}.log").read_text().split()) for n in ("created", "ran")
    )
    assert list(created.values()) == [1, 1]
    assert ran.keys() == created.keys() and ran.total() == 8
    scored, local = (
        pd.read_parquet(tmp_path / "scored").sort_values("id"),
        Predictor(tmp_path / "model.onnx").predict_columns(table),
    )
    assert list(scored) == ["id", *local]
    for name, expected in local.items():
        np.testing.assert_array_equal(scored[name].to_numpy(), expected)
