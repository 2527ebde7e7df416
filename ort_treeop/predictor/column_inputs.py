"""Put Predictor's look-ups into a file, so that it takes one named input for each column."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from ort_treeop.conversion.catboost_hash import catboost_hash
from ort_treeop.conversion.column_types import ColumnType
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph, element_type, rename
from ort_treeop.graphs.matrix_input import ASSEMBLED
from ort_treeop.metadata import CategoryTable, Metadata, read_metadata, write_metadata
from ort_treeop.predictor.example import ExampleRows
from ort_treeop.predictor.inputs.casts import as_text
from ort_treeop.predictor.inputs.categories import Recoder
from ort_treeop.predictor.inputs.columns import Column, as_objects
from ort_treeop.predictor.selfcheck.tables import distinct_values
from ort_treeop.predictor.signature import read_input

# A string tensor has no gaps. ONNX Runtime's Python API writes NaN, NA and None as these words.
_GAPS = {"nan": np.nan, "<NA>": np.nan, "None": None}
_KEY_TYPES = {"integer": np.int64, "float": np.float64, "boolean": np.bool_}
_EXAMPLE = "pass the training rows as example= (in the command, --example)"


def take_columns(model: onnx.ModelProto, example: ExampleRows | None) -> None:
    """Give a converted model an input of shape `[N]` for each column that it reads."""
    metadata = read_metadata(model)
    assert metadata is not None
    tables = {table.column: table for table in metadata.categories}
    if None in tables:
        raise TreeOpError(f"the model does not say which columns are categories: {_EXAMPLE}")
    count, matrix = metadata.n_features, model.graph.input[0]
    types: Sequence[ColumnType | None] = [None] * count
    names: Sequence[str] | None = metadata.feature_names
    if example is not None:
        types = example.column_types(count, names)
        names = names or example.column_names()
    names = names or [f"x{column}" for column in range(count)]
    used = sorted(set(range(count)).difference(metadata.unused_columns))
    _check_names([names[column] for column in used], model.graph)

    graph, rows = Graph(read_input(matrix).dtype, prefix="columns/"), []
    for column in used:
        if column in tables:
            seen = [] if example is None else distinct_values(example.rows, metadata, column)
            cells = _codes(graph, names[column], tables[column], types[column], seen)
        else:
            dtype = _number_type(graph.dtype, metadata, column, types[column])
            cells = graph.cast(graph.of_type(dtype).input(names[column], []), graph.dtype)
        rows.append(graph.add("Unsqueeze", cells, graph.integers([0])))
    # Joining rows and turning the result copies whole runs, where joining columns copies cells.
    whole = graph.add("Transpose", graph.add("Concat", *rows, axis=0))
    if len(used) < count:
        whole = graph.columns(whole, np.searchsorted(used, range(count)).clip(max=len(used) - 1))

    rename(model.graph, "X", ASSEMBLED)
    rename(graph.proto, whole, ASSEMBLED)
    declared = onnx.helper.make_tensor_value_info(
        ASSEMBLED, element_type(graph.dtype), ["N", count]
    )
    model.graph.value_info.append(declared)
    del model.graph.input[0]
    for field in ("input", "node"):
        for position, part in enumerate(getattr(graph.proto, field)):
            getattr(model.graph, field).insert(position, part)
    write_metadata(model, dataclasses.replace(metadata, inputs="columns"))


def _check_names(names: Sequence[str], graph: onnx.GraphProto) -> None:
    taken = {"", *(name for node in graph.node for name in node.output)}
    taken.update(value.name for value in graph.input[1:])
    for name in names:
        if name in taken or name.startswith("columns/"):
            raise TreeOpError(
                f"an input cannot be called {name!r}, as the graph has such a name already: rename "
                "that column and train again, or use inputs='matrix'"
            )
        taken.add(name)


def _number_type(
    matrix_type: np.dtype, metadata: Metadata, column: int, given: ColumnType | None
) -> np.dtype:
    if metadata.column_types:  # A Pipeline's steps were written for these.
        made_for = np.dtype(metadata.column_types[column])
        return made_for if made_for.kind in "biuf" else matrix_type
    would_round = matrix_type == np.float32 and metadata.precision == "float64"
    if given is None or given.holder in ("untyped", "extension") or would_round:
        return matrix_type
    return given.dtype if given.dtype.kind in "biuf" else matrix_type


def _codes(
    graph: Graph, name: str, table: CategoryTable, given: ColumnType | None, seen: list[Any]
) -> str:
    """Declare a category column's input, and give what `X` holds for it."""
    recoder = Recoder(table)
    if table.value_type == "xgboost_bytes":
        try:
            recoder = recoder.with_xgboost_names(Column(as_objects(seen or [""])))
        except TreeOpError:
            raise TreeOpError(f"XGBoost garbled the categories of {name!r}: {_EXAMPLE}") from None
    values: Sequence[Any] = recoder.table.values
    dtype: np.dtype = np.dtype(_KEY_TYPES.get(table.value_type, object))
    if table.value_type == "catboost_hash":
        values = _named_hashes(name, table, seen)
    if given is not None and given.dtype.kind in "iuf" and not any(map(_is_text, values)):
        is_whole = given.dtype.kind != "f" and all(float(v).is_integer() for v in values)
        dtype = np.dtype(np.int64 if is_whole else np.float64)

    codes: dict[Any, float] = {}
    if dtype.kind == "O" and table.value_type != "catboost_hash":
        codes = {word: recoder.telling_gaps_apart.codes[gap] for word, gap in _GAPS.items()}
        codes[""] = np.nan
        codes |= {str(v): recoder.codes[recoder.written_as(str(v))] for v in values}
    elif dtype.kind == "O":
        codes = {as_text(value): recoder.codes[value] for value in values}
    else:
        codes = {value: recoder.codes[value] for value in values}
        if dtype.kind == "f" and table.value_type != "catboost_hash":
            codes[np.nan] = recoder.telling_gaps_apart.codes[np.nan]

    cells = graph.of_type(dtype).input(name, [])
    if dtype.kind == "b":
        cells, dtype = graph.cast(cells, np.int64), np.dtype(np.int64)
    row = graph.look_up(cells, list(codes), range(len(codes)), len(codes), dtype)
    refusal = f"the model has not seen this category of column {table.column}"
    return graph.take([*codes.values(), *table.unseen_codes], row, refusal)


def _named_hashes(name: str, table: CategoryTable, seen: list[Any]) -> list[Any]:
    """A category that the example lacks would pass for an unseen one."""
    if table.unseen == "hash" and not table.values:
        raise TreeOpError(
            f"CatBoost uses {name!r} only in combinations that do not show its categories, so no "
            "example can be known to hold them all: use inputs='matrix' and Predictor"
        )
    lacking = set(table.values).difference(catboost_hash(as_text(value)) for value in seen)
    if lacking:
        raise TreeOpError(
            f"CatBoost stores only hashes of categories, and no example names {len(lacking):,} of "
            f"the {len(table.values):,} that it knows of {name!r}: {_EXAMPLE}"
        )
    return seen or [""]


def _is_text(value: Any) -> bool:
    return isinstance(value, str)
