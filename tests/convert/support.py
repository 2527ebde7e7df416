"""Rows that probe a model's edges, and the check that a conversion matches its trainer."""

import numpy as np
import onnx
import onnxruntime as ort

from ort_treeop import convert
from ort_treeop.diagnostics import TracedSession

DTYPES = (np.float32, np.float64)
ODD_CATEGORIES = (-1.0, -0.5, -7.0, -0.0, 0.5, 1.5, 2.999, 31.5, 63.0, 999.0, 3e9, 2.0**32 + 1)


def tree_nodes(model):
    return [node for node in model.graph.node if node.op_type == "TreeEnsemble"]


def splits_of(model):
    """The (column, threshold) pairs of a converted model's comparisons."""
    pairs = []
    for node in tree_nodes(model):
        attributes = {attribute.name: attribute for attribute in node.attribute}
        compares = onnx.numpy_helper.to_array(attributes["nodes_modes"].t) != 6
        thresholds = onnx.numpy_helper.to_array(attributes["nodes_splits"].t)[compares]
        columns = np.array(attributes["nodes_featureids"].ints)[compares]
        pairs += zip(columns.tolist(), thresholds.tolist(), strict=True)
    return sorted(set(pairs))


def probe_rows(held_out, splits, dtype, *, nan=True, categorical=(), max_splits=60):
    """The held-out rows, then copies of them with one value changed.

    The changes: on each threshold and one ulp to either side (in float32 and float64), NaN, zeros,
    and negative, fractional and unseen values in the `categorical` columns.
    """
    rng = np.random.default_rng(0)
    held_out = np.asarray(held_out, np.float64)
    n_columns = held_out.shape[1]
    splits = [(c, t) for c, t in splits if c < n_columns and abs(t) < 1e38]
    changes = []
    for index in rng.permutation(len(splits))[:max_splits]:
        column, threshold = splits[index]
        for kind in DTYPES:
            on = kind(threshold)
            beside = np.nextafter(on, kind([-np.inf, np.inf]))
            changes += [(column, value) for value in (on, *beside)]
    for column in range(n_columns):
        values = [0.0, -0.0, 1e-36, -1e-36] + [np.nan] * 3 * nan
        values += ODD_CATEGORIES * (column in categorical)
        changes += [(column, value) for value in values]
    changes *= 3  # A row reaches only some of the splits.
    rows = held_out[rng.integers(len(held_out), size=len(changes))]
    columns, values = zip(*changes, strict=True)
    rows[np.arange(len(rows)), columns] = values
    if nan:
        rows = np.vstack([rows, np.where(rng.random(held_out.shape) < 0.3, np.nan, held_out)])
    return np.vstack([held_out, rows]).astype(dtype)


def run_stock(model, rows):
    """Outputs by name, from ONNX Runtime without the plugin."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    return _by_name(model, session.run(None, {model.graph.input[0].name: rows}))


def run_plugin(model, rows):
    """Outputs by name, from our kernel, with proof that it ran."""
    session = TracedSession(model, threads=1)
    outputs = session.run({model.graph.input[0].name: rows})
    assert any(kernel.calls for kernel in session.kernels())
    return _by_name(model, outputs)


def _by_name(model, outputs):
    return {info.name: value for info, value in zip(model.graph.output, outputs, strict=True)}


def assert_model_gives(model, rows, expected, *, magnitude=1.0):
    """Check a converted model, and its outputs on every row with and without the plugin.

    `expected` maps output names to the trainer's answers; `[N]` stands for `[N, 1]`. Values are
    within 1e-5 of the larger of themselves and `magnitude`, which is for large weights that cancel.
    """
    onnx.checker.check_model(model, full_check=True)
    assert expected
    for run in (run_stock, run_plugin):
        outputs = run(model, rows)
        for name, wanted in expected.items():
            got, wanted = outputs[name], np.asarray(wanted)
            if name == "label":
                _assert_labels(got, wanted, outputs, rows.dtype, run.__name__)
                continue
            wanted = wanted.astype(np.float64).reshape(len(rows), *wanted.shape[1:] or [1])
            assert got.shape == wanted.shape
            with np.errstate(invalid="ignore"):
                close = np.abs(got - wanted) <= 1e-5 * np.maximum(magnitude, np.abs(wanted))
            close = (close & np.isfinite(wanted)) | (got == wanted)
            close |= np.isnan(got) & np.isnan(wanted)
            bad = np.flatnonzero(~close.reshape(len(rows), -1).all(axis=1))
            assert not len(bad), (
                f"{run.__name__}, {rows.dtype}: {name} is wrong on {len(bad)} of {len(rows)} rows; "
                f"{rows[bad[0]].tolist()} gives {got[bad[0]]}, not {wanted[bad[0]]}"
            )


def _assert_labels(got, wanted, outputs, dtype, runtime):
    assert got.shape == wanted.shape
    wrong = got != wanted
    if dtype == np.float32 and "probabilities" in outputs and wrong.any():
        top = np.sort(outputs["probabilities"], axis=-1)
        wrong &= top[..., -1] - top[..., -2] > 1e-6
    assert not wrong.any(), f"{runtime}, {dtype}: wrong labels in rows {np.nonzero(wrong)[0]}"


def assert_matches_trainer(
    source, answers, held_out, *, nan=True, categorical=(), splits=(), magnitude=1.0, **options
):
    """Convert `source` to float32 and float64 graphs, and hold each against the trainer.

    `answers(rows)` gives the trainer's outputs by name: see `regressor` and `classifier`. The rows
    probe the thresholds of both graphs, and any further `splits`. `options` go to `convert`.
    """
    models = {dtype: convert(source, dtype=dtype, **options) for dtype in DTYPES}
    splits = [*splits, *(split for model in models.values() for split in splits_of(model))]
    for dtype, model in models.items():
        rows = probe_rows(held_out, splits, dtype, nan=nan, categorical=categorical)
        assert_model_gives(model, rows, answers(rows), magnitude=magnitude)


def regressor(estimator):
    return lambda rows: {"prediction": estimator.predict(rows)}


def classifier(estimator):
    return lambda rows: {
        "label": estimator.predict(rows),
        "probabilities": estimator.predict_proba(rows),
    }
