import numpy as np
import pytest

from ort_treeop import TreeOpError
from ort_treeop.conformance.builders import make_model, tensor_info
from ort_treeop.tools.compare.data import read_feeds


def model_taking(**inputs):
    return make_model([], [tensor_info(name, *kind) for name, kind in inputs.items()], [])


FLOATS = model_taking(X=(np.float32, [None, 2]))


def test_any_numeric_type_and_layout_gives_the_same_feed(tmp_path):
    rows = np.arange(6).reshape(3, 2)
    for variant in (rows, np.asfortranarray(rows), rows.astype(">f8")):
        np.save(tmp_path / "rows.npy", variant)
        feed = read_feeds(tmp_path / "rows.npy", FLOATS)["X"]
        np.testing.assert_array_equal(feed, rows.astype(np.float32), strict=True)


def test_an_archive_feeds_several_inputs_by_name(tmp_path):
    np.savez(tmp_path / "rows.npz", age=[30, 40], town=["Oslo", "Pécs"])
    model = model_taking(town=(object, [None, 1]), age=(np.int64, [None, 1]))
    feeds = read_feeds(tmp_path / "rows.npz", model)
    assert {name: rows.tolist() for name, rows in feeds.items()} == {
        "town": [["Oslo"], ["Pécs"]],
        "age": [[30], [40]],
    }


@pytest.mark.parametrize(
    ("model", "rows", "cause"),
    [
        (FLOATS, np.zeros((3, 5)), r"shape \(3, 5\), but the input 'X' takes \(rows, 2\)"),
        (FLOATS, np.zeros((0, 2)), "no rows"),
        (FLOATS, np.array([["a", "b"]]), "takes numbers"),
        (FLOATS, np.array([[None, 1]]), "plain arrays"),
        (model_taking(X=(np.int64, [None, 1])), np.array([[1.5]]), "holds 1.5"),
        (model_taking(a=(np.int64, [None]), b=(np.int64, [None])), np.zeros(1), "numpy.savez"),
    ],
)
def test_rows_that_do_not_fit_are_refused(tmp_path, model, rows, cause):
    np.save(tmp_path / "rows.npy", rows)
    with pytest.raises(TreeOpError, match=cause):
        read_feeds(tmp_path / "rows.npy", model)


@pytest.mark.parametrize("name", ["rows.npy", "rows.npz"])
def test_a_cut_off_file_is_refused(tmp_path, name):
    path = tmp_path / name
    (np.save if name.endswith("npy") else np.savez)(path, np.zeros((9, 2)))
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(TreeOpError, match=name):
            read_feeds(path, FLOATS)
