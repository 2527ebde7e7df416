"""The compiled binding: its results, references, threads, errors and end."""

import gc
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.categories.codecs import Codec
from ort_treeop.compiled.files import find_built
from ort_treeop.runtime.session import BoundSession, Session, SessionError
from ort_treeop.serving import sessions
from ort_treeop.serving.loaded import LoadedModel
from tests.kernel.harness import in_subprocess

WINES = np.load("models/wine.npy").astype(float)


def wine_predictor(name="forest"):
    return Predictor(f"models/wine_{name}.onnx", threads=1)


def model_of(nodes, inputs, outputs):
    graph = helper.make_graph(nodes, "test", inputs, [onnx.ValueInfoProto(name=n) for n in outputs])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@pytest.fixture(scope="module")
def jobs():
    """Give a model with a column of text, and some of its records."""
    import pandas as pd  # Not at the top, as the subprocess below would wait for them.

    from tests.predict.trainers import new_model

    rows = pd.DataFrame({"age": np.arange(200.0), "job": pd.Categorical(list("abcd") * 50)})
    fitted = new_model("lightgbm").fit(rows, rows["age"] + 50 * rows["job"].cat.codes)
    return convert(fitted), rows.to_dict("records")


@pytest.mark.parametrize("name", ["forest", "lightgbm", "xgboost"])
def test_shortcuts_run_our_kernel_and_give_answers_that_own_their_memory(name, monkeypatch):
    predictor = wine_predictor(name)
    methods = [predictor.predict, predictor.predict_proba]
    expected = [method(WINES) for method in methods]
    monkeypatch.setattr(LoadedModel, "run", None)
    found = [
        [method(row) for row in WINES[:, None]] + [method(WINES.tolist())] for method in methods
    ]
    assert predictor.kernels()[0].calls == 2 * (len(WINES) + 2)
    del predictor, methods
    gc.collect()
    for answers, wanted in zip(found, expected, strict=True):
        assert all(each.flags.writeable for each in answers)
        np.testing.assert_allclose(np.concatenate(answers[:-1]), wanted, rtol=1e-6, strict=True)
        np.testing.assert_array_equal(answers[-1], wanted, strict=True)


@pytest.mark.parametrize("keeps_gil", [False, True])
def test_threads_share_a_shortcut(jobs, keeps_gil, monkeypatch):
    monkeypatch.setattr(sessions, "BRIEF_SHARE", 1 if keeps_gil else 2**60)
    encode = Codec.encode
    # Another thread then runs while a row is half read.
    monkeypatch.setattr(Codec, "encode", lambda *given: time.sleep(0) or encode(*given))
    predictor = Predictor(jobs[0])
    records = [each | {"job": f"new {n}"} if n % 3 else each for n, each in enumerate(jobs[1] * 5)]
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(predictor.predict, records)))
    np.testing.assert_array_equal(found, Predictor(jobs[0]).predict(records))


def test_other_threads_run_during_a_batch():
    predictor, rows, turns = wine_predictor(), np.tile(WINES, (100, 1)), []
    predictor.predict(rows)
    may_start, interval = threading.Event(), sys.getswitchinterval()
    other = threading.Thread(target=lambda: turns.append(may_start.wait()))
    other.start()
    sys.setswitchinterval(1000)  # The GIL now changes hands only where it is released.
    try:
        may_start.set()
        assert any(predictor.predict(rows) is None or turns for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_an_interrupt_in_a_codec_is_not_taken_for_an_odd_cell(jobs, monkeypatch):
    def encode(codec, value, encode=Codec.encode):
        if value == "new" and interrupts:
            raise interrupts.pop()
        return encode(codec, value)

    interrupts = [KeyboardInterrupt()]
    monkeypatch.setattr(Codec, "encode", encode)
    predictor, record = Predictor(jobs[0]), jobs[1][0]
    expected = predictor.predict(record)
    with pytest.raises(KeyboardInterrupt):
        predictor.predict(record | {"job": "new"})
    assert predictor.predict(record) == expected


def test_calls_keep_no_references_and_no_memory(jobs):
    import pandas as pd
    import pyarrow as pa

    predictor, records = Predictor(jobs[0]), jobs[1][:3]
    frame, odd = pd.DataFrame(records), object()
    cases = [records[0], records, frame, frame.astype({"job": "category"}), frame.to_numpy()]
    cases += [pa.table(frame), np.ones((1, 2)), [[1.0, "a"]], records[0] | {"job": odd}]

    def call():
        for rows in cases:
            for method in (predictor.predict, predictor.predict_columns):
                try:
                    method(rows)
                except TreeOpError:
                    assert rows is cases[-1]

    def counts():
        # That cache holds the names of attributes that were looked up from C.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        held = [*cases, odd, records[0]["age"], records[1]["job"], np.dtype(float)]
        return list(map(sys.getrefcount, held))

    call(), call()
    before = counts()
    tracemalloc.start()
    try:
        for _ in range(150):
            call()
        after = counts()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    most = max(snapshot.statistics("lineno"), key=lambda each: each.count)
    assert most.count < 100, most
    assert after == before


def test_a_predictor_frees_its_session_and_codecs(jobs):
    predictor = Predictor(jobs[0])
    predictor.predict(jobs[1][0])
    session = weakref.ref(predictor._loaded.sessions.plain.session.session)
    codec = weakref.ref(predictor.features.codecs([1])[1])
    del predictor
    assert session() is None
    gc.collect()
    assert codec() is None


@pytest.mark.parametrize("dtype", [*"?bhilqBHILQefd", object])
def test_every_type_of_tensor_goes_in_and_out(dtype):
    rows = (
        np.array([["", "é\0b", "c" * 99]] * 2, object)
        if dtype is object
        else np.eye(3, dtype=dtype)
    )
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(rows.dtype.str))
    nodes = [helper.make_node("Identity", ["X"], ["Y"])]
    session = BoundSession(
        model_of(nodes, [helper.make_tensor_value_info("X", kind, None)], "Y"), 1
    )
    for given in (rows, rows.T, rows[:0]):
        np.testing.assert_array_equal(session.run({"X": given})[0], given, strict=True)


def test_sequences_maps_and_errors_are_as_in_the_python_api():
    nodes = [
        helper.make_node(
            "ZipMap", ["X"], ["Y"], domain="ai.onnx.ml", classlabels_strings=["a", "é"]
        ),
        helper.make_node("SequenceConstruct", ["X", "X"], ["Z"]),
    ]
    model = model_of(
        nodes, [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, 2])], "YZ"
    )
    rows, both = np.eye(2, dtype=np.float32), (Session(model), BoundSession(model, 1))
    assert len({repr(each.run({"X": rows})) for each in both}) == 1

    def reason(action, *arguments):
        with pytest.raises(SessionError) as refused:
            action(*arguments)
        return str(refused.value)

    assert len({reason(each.run, {"X": rows[:, :1]}) for each in both}) == 1
    model.graph.node[1].op_type = "Unknown"
    assert reason(Session, model) == reason(BoundSession, model, 1)


def test_an_output_may_change_its_shape_with_the_row():
    nodes = [helper.make_node("Unique", ["X"], ["Y"])]
    model = model_of(nodes, [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, 2])], "")
    model.graph.output.append(helper.make_tensor_value_info("Y", TensorProto.FLOAT, None))
    predictor = Predictor(model)
    for row in np.array([[1, 2], [4, 3], [5, 6], [7, 7], [8, 9], [0, 0], [1, 2]], np.float32):
        np.testing.assert_array_equal(predictor.predict(row[None]), np.unique(row), strict=True)


def exit_amid_calls():
    predictor = Predictor("models/wine_forest.onnx", threads=2)

    def call(rows):
        while True:
            predictor.predict_columns(rows)

    for rows in (WINES, WINES[:1]):
        threading.Thread(target=call, args=(rows,), daemon=True).start()
    while predictor.kernels()[0].calls < 20:
        time.sleep(0.001)


def test_python_exits_cleanly_while_daemon_threads_predict():
    in_subprocess(exit_amid_calls)


def test_a_file_that_is_not_built_is_named_with_the_remedy():
    with pytest.raises(TreeOpError, match=r"_other\.abi3\.so is not built: run 'pip install \.'"):
        find_built(["_other.abi3.so"])
