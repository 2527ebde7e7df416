import os
from pathlib import Path

import pytest
from hypothesis import settings

# Before any test imports onnxruntime.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# The tests run side by side, and OpenMP's waiting threads would take each other's cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def external_data():
    """The folder that holds `cases/` and `public/`. Once it is named, a missing file fails."""
    folder = os.environ.get("ORT_TREEOP_TEST_DATA")
    if not folder:
        pytest.skip("ORT_TREEOP_TEST_DATA is not set")
    return Path(folder)


def import_skl2onnx():
    reason = "skl2onnx is not installed, or does not support this scikit-learn"
    return pytest.importorskip("skl2onnx", reason=reason, exc_type=ImportError)


@pytest.fixture(scope="session")
def skl2onnx():
    return import_skl2onnx()


@pytest.fixture
def stand_in_builtin(monkeypatch):
    """Give the commands a builtin operator whose faults are ours, so that nobody mends them.

    It is our kernel, but it "refuses", "crashes", "caps scores at 0.5" or is "right".
    """

    def behave(behaviour):
        monkeypatch.syspath_prepend(Path(__file__).parent / "stand_in")
        monkeypatch.setenv("STAND_IN_BUILTIN", behaviour)

    return behave
