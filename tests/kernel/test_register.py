import shutil
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import ort_treeop
from ort_treeop.conformance.builders import Split, leaf, v5
from ort_treeop.diagnostics import available_isas
from tests.kernel.harness import builtin, plugin

pytestmark = pytest.mark.kernel

# The builtin sends NaN down the true branch of this test, so the answer tells who ran.
MODEL = v5([Split(0, "NEQ", 0, leaf(1), leaf(2))]).model()
FEEDS = {"X": np.array([[np.nan]], np.float32)}


def answer(options):
    return ort.InferenceSession(MODEL.SerializeToString(), options).run(None, FEEDS)[0].item()


def test_one_line_puts_a_model_on_our_kernel():
    assert answer(ort_treeop.register()) == 2


def test_the_callers_options_are_kept():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    assert ort_treeop.register(options) is options
    assert options.intra_op_num_threads == 1
    assert answer(options) == 2


def test_registering_twice_is_safe():
    options = ort_treeop.register(ort_treeop.register())
    assert [answer(options), answer(options)] == [2, 2]


def test_other_sessions_keep_the_builtin():
    assert answer(ort_treeop.register()) == 2
    half = v5([leaf(1)], np.float16).model()
    assert plugin(half).kernels()
    with pytest.raises(Exception, match="TreeEnsemble"):
        builtin(half)


def test_the_library_works_alone_from_any_folder(tmp_path):
    library = Path(ort_treeop.get_library_path())
    options = ort.SessionOptions()
    options.register_custom_ops_library(shutil.copy(library, str(tmp_path)))
    assert library.is_absolute()
    assert answer(options) == 2


@pytest.mark.parametrize("version", ["1.24.4", "1.9.0", "1.17.0.dev20240101"])
def test_an_old_onnxruntime_gets_a_clear_error(monkeypatch, version):
    monkeypatch.setattr(ort, "__version__", version)
    with pytest.raises(ort_treeop.TreeOpError, match=rf"onnxruntime 1\.25 or newer.*{version}"):
        ort_treeop.register()


@pytest.mark.parametrize("setting", ["isa", "engine"])
def test_an_unknown_path_is_refused(setting):
    with pytest.raises(Exception, match=rf"ort_treeop\.{setting}.*turbo"):
        plugin(MODEL, **{setting: "turbo"})


def test_an_instruction_set_that_the_cpu_lacks_is_refused():
    assert available_isas()[-1] == "portable"
    for isa in {"avx512", "avx2", "neon"} - set(available_isas()):
        with pytest.raises(Exception, match=rf"ort_treeop\.isa.*{isa}"):
            plugin(MODEL, isa=isa)
