"""What to call the columns that a graph computes. The names are stored on the computing node."""

import json
from collections.abc import Iterable, Sequence

import onnx

from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph

ColumnName = int | str | Sequence[int | str]
"""A number is a copy of that column of the source, with its name and its categories. In a
sequence it stands for that column's name, as in `("scaled ", 3)`."""

_KEY = "ort_treeop.columns"


def name_columns(graph: Graph, value: str, source: str, names: Iterable[ColumnName]) -> str:
    """Name each column of `value`, a matrix computed from the matrix `source`. Return `value`.

    What only casts, gathers or joins named columns needs no names.
    """
    if value != source:
        node = next(node for node in reversed(graph.proto.node) if value in node.output)
        text = json.dumps([source, list(names)], default=int, separators=(",", ":"))
        node.metadata_props.add(key=_KEY, value=text)
    return value


def stored_names(node: onnx.NodeProto) -> tuple[str, list[ColumnName]] | None:
    """The source and the names that were last given for the node's output."""
    for entry in reversed(node.metadata_props):
        if entry.key == _KEY:
            try:
                source, names = json.loads(entry.value)
                return str(source), list(names)
            except (ValueError, TypeError, RecursionError) as error:
                raise TreeOpError(f"the model's {_KEY} metadata is damaged: {error}") from error
    return None
