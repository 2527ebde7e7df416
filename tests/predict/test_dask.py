"""The recipe in docs/dask.md, as printed, on two worker processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from ort_treeop.predictor import Predictor
from tests.predict.trainers import new_model

ROOT = Path(__file__).parents[2]
# Each worker notes its process id whenever it creates a session or runs one.
NOTE_SESSIONS = """
import os

def note(event):
    with open(os.path.join({folder!r}, f"{{event}}.log"), "a") as log:
        log.write(f"{{os.getpid()}}\\n")

from ort_treeop.runtime.session import Session
from ort_treeop.serving.sessions import ServedGraph

def noting_init(*args, init=Session.__init__, **kwargs):
    note("created")
    init(*args, **kwargs)

def noting_run(*args, run=ServedGraph.run):
    note("ran")
    return run(*args)

Session.__init__, ServedGraph.run = noting_init, noting_run
"""


def test_the_recipe_gives_local_bits_with_one_session_a_worker(flowers, saved, tmp_path):
    frame, score = flowers
    trained = new_model("lightgbm", "Classifier").fit(frame, np.where(score > 0, "tall", "low"))
    saved(trained).rename(tmp_path / "model.onnx")
    rows = frame.assign(id=range(300)).astype({"region": str}).sort_values("region")
    (tmp_path / "rows").mkdir()
    for part in range(12):
        rows[part * 25 : part * 25 + 25].to_parquet(tmp_path / "rows" / f"{part}.parquet")
    (recipe,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/dask.md").read_text(), re.S)
    (tmp_path / "recipe.py").write_text(recipe)

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # Keeps the scheduler's status routes on loopback.
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(exec, NOTE_SESSIONS.format(folder=str(tmp_path)), {})
        workers = sorted(map(str, client.run(os.getpid).values()))
        environment = os.environ | {"DASK_SCHEDULER_ADDRESS": cluster.scheduler_address}
        subprocess.run(
            [sys.executable, "recipe.py"], cwd=tmp_path, env=environment, check=True, timeout=300
        )

    assert len(set(workers)) == 2
    assert sorted((tmp_path / "created.log").read_text().split()) == workers
    ran = (tmp_path / "ran.log").read_text().split()
    assert len(ran) == 12
    assert set(ran) == set(workers)
    scored = pd.read_parquet(tmp_path / "scored").sort_values("id")
    local = Predictor(tmp_path / "model.onnx").predict_columns(frame)
    assert list(scored) == ["id", *local]
    for name, expected in local.items():
        np.testing.assert_array_equal(scored[name].to_numpy(), expected)
