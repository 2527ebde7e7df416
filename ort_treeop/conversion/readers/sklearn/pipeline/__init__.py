"""A Pipeline: its steps as standard nodes, in front of the model that it ends in.

The graph gives what `pipeline.predict` gives for rows of the graph's type. That type is float64
unless the caller says otherwise, because the steps compute in the precision that they are given.
"""

import dataclasses
from typing import Any

import numpy as np
import onnx
from sklearn import preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.fitted import feature_names, known_class, name_of
from ort_treeop.conversion.readers.sklearn.joining import put_in_front
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.steps import apply, is_skipped
from ort_treeop.conversion.readers.sklearn.pipeline.table import (
    PREFIX,
    Column,
    Table,
    require_exact,
)
from ort_treeop.conversion.sources import Source, convert_source, reader_of
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import Metadata, read_metadata, write_metadata

# Steps through which an entry that a sparse matrix leaves out stays left out, as NaN stays NaN.
_ENTRYWISE = (
    SelectorMixin,
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MaxAbsScaler,
)


def read(pipeline: Any, options: Options) -> onnx.ModelProto:
    *steps, final = _flattened(pipeline)
    steps = [step for step in steps if not is_skipped(step)]
    if is_skipped(final):
        raise TreeOpError("the Pipeline does not end in a model")
    source = Source(reader_of(final), final)
    if not steps:
        return convert_source(source, options)

    dtype = np.dtype(np.float64) if options.dtype is None else options.dtype
    described = next((step for step in steps if hasattr(step, "n_features_in_")), None)
    if described is None:
        raise TreeOpError(f"the Pipeline's {name_of(steps[0])} is not fitted: call fit first")
    n_features, names = int(described.n_features_in_), feature_names(described)
    front, inputs = Graph(dtype, prefix=PREFIX), Inputs(names)
    table = Table(front.proto, "X", tuple(Column(dtype, source=n) for n in range(n_features)))
    for step in steps:
        table = apply(step, table, inputs)
    if not table.columns:
        raise TreeOpError("no column reaches the Pipeline's model")

    inner_type = np.result_type(dtype, table.stored)
    model = convert_source(source, dataclasses.replace(options, dtype=inner_type))
    inner = read_metadata(model)
    assert inner is not None
    _check_what_the_model_gets(final, inner, table, inputs)
    rows = table.name
    if table.sparse and inner.sparse_absent == "missing":
        rows = table.graph.add("Where", table.graph.add("Equal", rows, 0), np.nan, rows)
    put_in_front(
        model, front, dataclasses.replace(table, name=rows).value_as(inner_type), n_features
    )

    tree_columns = inner.tree_columns or range(inner.n_features)
    keeps_absent = inner.sparse_absent == "zero" or all(isinstance(s, _ENTRYWISE) for s in steps)
    metadata = dataclasses.replace(
        inner,
        trainer="sklearn",
        n_features=n_features,
        precision="float64",
        feature_names=names,
        categories=inputs.tables(),
        unused_columns=inputs.unused(n_features),
        sparse_absent=inner.sparse_absent if keeps_absent else "undefined",
        tree_columns=tuple(None if n is None else table.columns[n].source for n in tree_columns),
    )
    write_metadata(model, metadata)
    return model


def _flattened(pipeline: Any) -> list[Any]:
    """The steps, with those of a last step that is itself a Pipeline."""
    if not pipeline.steps:
        raise TreeOpError("the Pipeline has no steps")
    *steps, final = (step for _, step in pipeline.steps)
    return steps + (_flattened(final) if known_class(final, [Pipeline]) else [final])


def _check_what_the_model_gets(final: Any, inner: Metadata, table: Table, inputs: Inputs) -> None:
    if inner.n_features != len(table.columns):
        raise TreeOpError(
            f"the {name_of(final)} was fitted on {inner.n_features} columns, "
            f"but the steps before it give {len(table.columns)}"
        )
    if inner.precision == "float64":
        require_exact(table.columns, final)
    numbers = dict(enumerate(table.columns))
    for categories in inner.categories:
        if categories.column is None:
            raise TreeOpError(f"the {name_of(final)} does not record which columns are categories")
        inputs.pass_on(numbers.pop(categories.column), categories)
    inputs.use_as_numbers(numbers.values(), final)
