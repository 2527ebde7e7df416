"""A Pipeline: its steps as standard nodes, in front of the model that it ends in.

The graph gives what `pipeline.predict` gives for rows of the graph's type. That type is float64
unless the caller says otherwise, because the steps compute in the precision that they are given.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline

from ort_treeop.conversion.model import Answers, Emitted, Model, Options
from ort_treeop.conversion.readers.sklearn.answers import Answered, changes_answers, public_answers
from ort_treeop.conversion.readers.sklearn.fitted import feature_names, known_class, name_of
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import PREFIX as PREFIX
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    MatrixColumn,
    require_exact,
)
from ort_treeop.conversion.readers.sklearn.pipeline.steps import apply, is_skipped
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import Metadata
from ort_treeop.metadata import read_metadata as read_metadata
from ort_treeop.metadata import write_metadata as write_metadata

# Steps through which an entry that a sparse matrix leaves out stays left out, as NaN stays NaN.
_ENTRYWISE = (
    SelectorMixin,
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MaxAbsScaler,
)


def read(pipeline: Any, options: Options) -> Model:
    *steps, final = _flattened(pipeline)
    steps = [step for step in steps if not is_skipped(step)]
    if is_skipped(final):
        raise TreeOpError("the Pipeline does not end in a model")
    model = PipelineModel(steps, final, options) if steps else options.read_inner(final)
    if changes_answers(options):
        return model
    return Answered(model, public_answers(pipeline, model.metadata))


class PipelineModel:
    def __init__(self, steps: list[Any], final: Any, options: Options) -> None:
        self._steps = steps
        self.dtype = np.dtype(np.float64) if options.dtype is None else options.dtype
        described = next((step for step in steps if hasattr(step, "n_features_in_")), None)
        if described is None:
            raise TreeOpError(f"the Pipeline's {name_of(steps[0])} is not fitted: call fit first")
        self._n_features, self._names = int(described.n_features_in_), feature_names(described)
        matrix, inputs = self._transform(Graph(self.dtype), "X")
        if not matrix.columns:
            raise TreeOpError("no column reaches the Pipeline's model")
        self._inner = options.read_inner(final, example=None)
        self.answers: Answers = {
            name: functools.partial(_behind, steps, answer)
            for name, answer in self._inner.answers.items()
        }

        inner = self._inner.metadata
        _check_what_the_model_gets(final, inner, matrix, inputs)
        keeps_absent = inner.sparse_absent == "zero" or all(
            isinstance(s, _ENTRYWISE) for s in steps
        )
        self.metadata = dataclasses.replace(
            inner,
            trainer="sklearn",
            n_features=self._n_features,
            precision="float64",
            feature_names=self._names,
            categories=inputs.tables(),
            unused_columns=inputs.unused(self._n_features),
            sparse_absent=inner.sparse_absent if keeps_absent else "undefined",
            other_arrays="exact",
            category_types_give="values",
            libsvm_first_index=None,
        )

    def emit(self, graph: Graph, rows: str) -> Emitted:
        matrix, _ = self._transform(graph, rows)
        if matrix.sparse and self._inner.metadata.sparse_absent == "missing":
            is_absent = matrix.graph.add("Equal", matrix.name, 0)
            matrix = dataclasses.replace(
                matrix, name=matrix.graph.add("Where", is_absent, np.nan, matrix.name)
            )
        dtype = np.result_type(graph.dtype, matrix.stored)
        inner = self._inner.emit(graph.of_type(dtype), matrix.value_as(dtype))
        columns = inner.tree_columns or range(len(matrix.columns))
        sources = tuple(None if n is None else matrix.columns[n].source for n in columns)
        return Emitted(inner.outputs, sources)

    def _transform(self, graph: Graph, rows: str) -> tuple[Matrix, Inputs]:
        columns = tuple(MatrixColumn(graph.dtype, source=n) for n in range(self._n_features))
        matrix, inputs = Matrix(graph.proto, rows, columns), Inputs(self._names)
        for step in self._steps:
            matrix = apply(step, matrix, inputs)
        return matrix, inputs


def _behind(steps: list[Any], answer: Callable[[Any], Any], rows: Any) -> Any:
    for step in steps:
        rows = step.transform(rows)
    return answer(rows)


def _flattened(pipeline: Any) -> list[Any]:
    """The steps, with those of a last step that is itself a Pipeline."""
    if not pipeline.steps:
        raise TreeOpError("the Pipeline has no steps")
    *steps, final = (step for _, step in pipeline.steps)
    return steps + (_flattened(final) if known_class(final, [Pipeline]) else [final])


def _check_what_the_model_gets(final: Any, inner: Metadata, matrix: Matrix, inputs: Inputs) -> None:
    if inner.n_features != len(matrix.columns):
        raise TreeOpError(
            f"the {name_of(final)} was fitted on {inner.n_features} columns, "
            f"but the steps before it give {len(matrix.columns)}"
        )
    if inner.precision == "float64":
        require_exact(matrix.columns, final)
    numbers = dict(enumerate(matrix.columns))
    for categories in inner.categories:
        if categories.column is None:
            raise TreeOpError(f"the {name_of(final)} does not record which columns are categories")
        inputs.pass_on(numbers.pop(categories.column), categories)
    inputs.use_as_numbers(numbers.values(), final)
