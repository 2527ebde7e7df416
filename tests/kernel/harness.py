"""Run models on chosen paths of our kernel, and prove that those paths ran."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime as ort

from ort_treeop.conformance import oracle
from ort_treeop.diagnostics import ENGINES, TracedSession, available_isas


def every_path():
    return [(engine, isa) for engine in ENGINES for isa in available_isas()]


def quiet_options(**config):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    # Idle threads that spin would be most of these tests' CPU time.
    for key, value in {"session.intra_op.allow_spinning": "0", **config}.items():
        options.add_session_config_entry(key, value)
    return options


def plugin(model, **settings):
    return TracedSession(model, options=quiet_options(), **settings)


def builtin(model):
    return ort.InferenceSession(model.SerializeToString(), quiet_options())


def run_plugin(model, feeds, **settings):
    session = plugin(model, **settings)
    outputs = session.run(feeds)
    assert session.kernels(), "the builtin operator ran"
    assert all(kernel.calls == 1 for kernel in session.kernels())
    return outputs


def assert_same_bits(got, expected, note=""):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), note
        if ours.dtype.kind == "f":
            ours, theirs = (x.view(f"u{x.itemsize}") for x in (ours, theirs))
        np.testing.assert_array_equal(ours, theirs, err_msg=note)


def assert_right(got, expected, *, exact, note=""):
    """Equal; or, where two `exp`s or two orders of summing may differ, equal to rounding."""
    for ours, right in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (right.dtype, right.shape), note
        if exact or right.dtype.kind != "f":
            np.testing.assert_array_equal(ours, right, err_msg=note)
        else:
            info = np.finfo(right.dtype)
            np.testing.assert_allclose(
                ours.astype(np.float64),
                right.astype(np.float64),
                rtol=max(float(info.eps), 1e-12),
                atol=float(info.smallest_subnormal),
                err_msg=note,
            )


def assert_every_path_is_right(
    ensemble, X, *, batch_sizes=None, too_big_to_slice=False, too_big_for_lanes=False
):
    """Hold each engine and instruction set to the oracle, and to each other's bits."""
    model = ensemble.model()
    expected = oracle.evaluate(model.graph.node[0], X)
    exact = ensemble.attributes.get("post_transform", 0) in (0, "NONE")
    batch_sizes = batch_sizes or [len(X)]
    first = {}
    for engine, isa in [*every_path(), (None, None)]:
        session = plugin(model, engine=engine, isa=isa)
        for size in batch_sizes:
            note = f"engine {engine}, isa {isa}, {size} rows"
            got = session.run({"X": X[:size]})
            if size in first:
                assert_same_bits(got, first[size], note)
            else:
                assert_right(got, [output[:size] for output in expected], exact=exact, note=note)
                first[size] = got
        (kernel,) = session.kernels()
        assert kernel.calls == len(batch_sizes)
        assert kernel.isa == (isa or available_isas()[0])
        if engine == "sliced" and too_big_to_slice:
            assert sorted(kernel.engines_used) == ["sliced", "walker"]
        elif engine == "lanes":
            assert "sliced" not in kernel.engines_used
            assert "lanes" in kernel.engines_used or too_big_for_lanes
        elif engine:
            assert kernel.engines_used == [engine]


def in_subprocess(function, *arguments):
    """Call a test module's function in a new interpreter, for what would spoil this one."""
    name = function.__name__
    code = f"from {function.__module__} import {name}; {name}(*{arguments!r})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stderr[-3000:]}"
    return done.stdout
