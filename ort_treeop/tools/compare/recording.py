"""Keep rows and a model's answers in a `.npz` file of plain arrays, to compare with them later.

`format_version` is a number, and `header` is JSON. The rows are the matrix `rows`, or else
`values_N` and perhaps `codes_N` for each column. Each part of the answers is `answer_PART`.
"""

import json
from pathlib import Path
from typing import IO, Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.result_types import Container
from ort_treeop.data.cells import Cells, as_objects
from ort_treeop.data.rows import as_table
from ort_treeop.data.table import ColumnTable
from ort_treeop.errors import TreeOpError
from ort_treeop.tools.compare.answers import PARTS, Answers
from ort_treeop.tools.compare.data import load_arrays

Arrays = dict[str, NDArray[Any]]

FORMAT_VERSION = 1


class Recording(NamedTuple):
    rows: Any
    answers: Answers
    made_with: dict[str, Any]
    """The versions, the date and the files, as in a report."""


def is_recording(path: Path) -> bool:
    if path.suffix.lower() == ".npz":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def as_recorded(rows: Any) -> Any:
    """Give the rows as a recording will give them back, so that its answers are for those."""
    return _unpacked_rows(*_packed_rows(rows))


def write_recording(recording: Recording, sink: IO[bytes]) -> None:
    arrays, layout = _packed_rows(recording.rows)
    header = {"made_with": recording.made_with, "classes": recording.answers.classes, **layout}
    arrays |= {f"answer_{part}": values for part, values in recording.answers.parts.items()}
    arrays |= {"format_version": np.array(FORMAT_VERSION), "header": np.array(json.dumps(header))}
    named: dict[str, Any] = arrays
    np.savez_compressed(sink, **named)


def read_recording(path: Path) -> Recording:
    arrays = load_arrays(path, "make a recording with ort-treeop compare MODEL --record FILE")
    version = arrays.get("format_version")
    if version is None or version.shape or version.dtype.kind not in "iu":
        raise TreeOpError(
            f"{path} is not a recording, as it has no format_version: make one with --record, "
            "or pass rows with --data"
        )
    if version > FORMAT_VERSION:
        raise TreeOpError(
            f"{path} is a recording of format {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade ort-treeop"
        )
    try:
        return _unpacked(arrays)
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise TreeOpError(
            f"{path} is a damaged recording ({error!r:.200}): record it again"
        ) from error


def _unpacked(arrays: Arrays) -> Recording:
    header = json.loads(arrays["header"].item())
    rows = _unpacked_rows(arrays, header)
    count = rows.n_rows if isinstance(rows, ColumnTable) else len(rows)
    parts = {part: arrays[f"answer_{part}"] for part in PARTS if f"answer_{part}" in arrays}
    if not (parts and count):
        raise ValueError("it holds no answers")
    for part, values in parts.items():
        kinds = "biufU" if part == "label" else "biuf"
        if values.ndim != 2 or len(values) != count or not values.size:
            raise ValueError(f"answer_{part} does not fit the rows")
        if values.dtype.kind not in kinds:
            raise ValueError(f"answer_{part} holds {values.dtype}")
    made_with = dict(header["made_with"])
    if lost := {"ort_treeop", "onnxruntime", "instruction_set", "date"} - made_with.keys():
        raise KeyError(min(lost))
    return Recording(rows, Answers(parts, list(map(str, header["classes"]))), made_with)


def _packed_rows(rows: Any) -> tuple[Arrays, dict[str, Any]]:
    table = as_table(rows)
    if table is None:
        return {"rows": _plain(rows)}, {"shape": rows.shape}
    arrays, categorical = {}, []
    for n in range(len(table.names)):
        cells = table.read(n, 0, table.n_rows)
        arrays[f"values_{n}"] = _plain(cells.values)
        if cells.codes is not None:
            arrays[f"codes_{n}"] = cells.codes
        categorical.append(bool(cells.categorical))
    container = table.container(0).replace("extension", "pandas")
    return arrays, {"names": list(table.names), "categorical": categorical, "container": container}


def _unpacked_rows(arrays: Arrays, layout: dict[str, Any]) -> Any:
    if "shape" in layout:
        count, *width = layout["shape"]  # Texts are a vector.
        return _restored(arrays["rows"]).reshape(count, *width[:1])
    columns = []
    for n, (_, categorical) in enumerate(zip(layout["names"], layout["categorical"], strict=True)):
        values, codes = _restored(arrays[f"values_{n}"]), arrays.get(f"codes_{n}")
        if codes is not None and (
            codes.ndim != 1 or codes.dtype.kind not in "iu" or (codes >= len(values)).any()
        ):
            raise ValueError(f"codes_{n} does not fit values_{n}")
        columns.append(Cells(values.reshape(len(values)), codes, bool(categorical)))
    if len({each.n_rows for each in columns}) != 1:
        raise ValueError("its columns differ in length")
    if layout["container"] not in get_args(Container):
        raise ValueError("its container is unknown")
    return ColumnTable(list(map(str, layout["names"])), columns, layout["container"])


def _plain(values: NDArray[Any]) -> NDArray[Any]:
    """NumPy would pickle objects, so they are kept as the bytes of a JSON list."""
    if values.dtype.kind not in "OUT":
        return values
    cells = [c.item() if isinstance(c, np.generic) else c for c in values.ravel().tolist()]
    try:
        return np.array(json.dumps(cells).encode())
    except TypeError as error:
        raise TreeOpError(f"a recording holds only numbers and text: {error}") from error


def _restored(values: NDArray[Any]) -> NDArray[Any]:
    return as_objects(json.loads(values.item())) if values.dtype.kind == "S" else values
