import os
from pathlib import Path

import pytest
from hypothesis import settings

# Before any test imports onnxruntime.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def external_data():
    """The folder that holds `cases/` and `public/`. Once it is named, a missing file fails."""
    folder = os.environ.get("ORT_TREEOP_TEST_DATA")
    if not folder:
        pytest.skip("ORT_TREEOP_TEST_DATA is not set")
    return Path(folder)
