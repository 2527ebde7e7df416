"""Predictor in a process that is forked or interrupted."""

import dataclasses
import gc
import os
import signal
import sys

import numpy as np
import pytest

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.conformance import builders
from ort_treeop.conformance.builders import Branch, leaf
from ort_treeop.graphs.builder import Graph, tensor_info
from ort_treeop.graphs.writing import write_nodes
from ort_treeop.metadata import REFUSED, read_metadata, write_metadata
from ort_treeop.runtime.session import BoundSession
from ort_treeop.serving import pieces
from ort_treeop.serving.sessions import ServedGraph
from tests.kernel.harness import in_subprocess

MODEL, ROWS = "models/wine_lightgbm.txt", np.tile(np.load("models/wine.npy").astype(float), (10, 1))


def fork_twice(threads):
    predictor = Predictor(MODEL, threads=threads)

    def answers():
        return predictor.predict(ROWS), predictor.explain(ROWS).values, predictor.apply(ROWS)

    def check():
        for got, wanted in zip(answers(), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-12)

    expected = answers()
    for drops_it in (False, True):
        if (child := os.fork()) == 0:
            signal.alarm(60)  # A child that hangs must not outlive the test.
            check()
            assert Predictor(MODEL, threads=threads).predict(ROWS).shape == expected[0].shape
            if drops_it:
                predictor = None
                gc.collect()
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
    check()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("threads", [1, 4])
def test_a_forked_child_answers_and_exits_cleanly(threads):
    in_subprocess(fork_twice, threads)


def calls(predictor):
    return max(kernel.calls for kernel in predictor.kernels())


def test_more_trees_make_shorter_pieces_with_the_same_answers(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_STEPS", 1024)
    rows = np.linspace(-1, 1, 1000, dtype=np.float32)[:, None]
    for n_trees, n_pieces in ((1, 1), (4, 4), (64, 63)):
        trees = [Branch(0, "LEQ", 0, leaf(1), leaf(2)) for _ in range(n_trees)]
        predictor = Predictor(builders.v5(trees).model(("N", 1)), threads=1)
        np.testing.assert_array_equal(predictor.predict(rows), n_trees * (1 + (rows[:, 0] > 0)))
        assert calls(predictor) == n_pieces


def test_shap_values_are_cut_finer_than_predictions():
    plain, explained = convert(MODEL), convert(MODEL, explain=True)
    assert 8 * pieces.piece_rows(explained) < pieces.piece_rows(plain)


@pytest.mark.parametrize("method", ["predict", "explain", "apply"])
def test_an_interrupt_stops_a_call_after_the_piece_in_which_it_arrives(monkeypatch, method):
    def answer(predictor):
        found = getattr(predictor, method)(ROWS)
        return np.hstack([found.values[..., 0], found.data]) if method == "explain" else found

    def interrupted(graph, method, feed, run=ServedGraph.run):
        values = run(graph, method, feed)
        done.append(len(values))
        signal.raise_signal(signal.SIGINT)
        return values

    expected, done = answer(Predictor(MODEL)), []
    monkeypatch.setattr(pieces, "PIECE_STEPS", 2**14)
    predictor = Predictor(MODEL)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(ServedGraph, "run", interrupted)
            answer(predictor)
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(done) == 1
    assert done[0] < len(ROWS) / 10
    np.testing.assert_allclose(answer(predictor), expected, rtol=1e-12)


@pytest.mark.parametrize("method", ["predict", "explain", "apply"])
def test_every_method_refuses_the_same_row_by_its_number(monkeypatch, method):
    model = convert(MODEL, explain=True)
    graph = Graph(np.float64)
    rows = graph.input("X", ROWS.shape[1])
    refused = graph.add("IsNaN", graph.columns(rows, 0))
    write_nodes(model.graph.node, {REFUSED: refused}, {rows: "X"}, "strict/")
    model.graph.output.append(tensor_info(REFUSED, bool, []))
    write_metadata(model, dataclasses.replace(read_metadata(model), refusal="it is missing"))
    monkeypatch.setattr(pieces, "PIECE_STEPS", 2**16)
    answer, rows = getattr(Predictor(model), method), ROWS.copy()
    rows[1234, 0] = np.nan
    answer(rows[:1234])
    with pytest.raises(TreeOpError, match=r"row 1234 \(from 0\): it is missing"):
        answer(rows)


def test_idle_threads_are_told_to_sleep(monkeypatch):
    def noting(session, source, options, create=BoundSession._create):
        created = create(session, source, options)
        seen.append(options.get_session_config_entry("session.intra_op.allow_spinning"))
        return created

    seen, rows = [], np.tile(ROWS, (20, 1))
    monkeypatch.setattr(BoundSession, "_create", noting)
    answers = [Predictor(MODEL, threads=threads).predict(rows) for threads in (None, 1, 8)]
    assert set(seen) == {"0"}
    np.testing.assert_allclose(answers, [answers[1]] * 3, rtol=1e-12)
