"""A Pipeline: its steps as standard nodes, in front of the model that it ends in."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline

from ort_treeop.conversion.column_types import RowTypes
from ort_treeop.conversion.margin import Derived
from ort_treeop.conversion.model import Answers, Emitted, Model, Options
from ort_treeop.conversion.one_hot import OneHotRows
from ort_treeop.conversion.readers.sklearn.answers import answered_by
from ort_treeop.conversion.readers.sklearn.fitted import feature_names, known_class, name_of
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.members import read_member, row_types
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Block,
    Matrix,
    MatrixColumn,
    Name,
    Writer,
    narrowed,
    require_exact,
)
from ort_treeop.conversion.readers.sklearn.pipeline.steps import (
    apply,
    is_skipped,
    refuse_vectorizers,
)
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.column_names import name_columns
from ort_treeop.metadata import Metadata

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
    return answered_by(pipeline, model, options)


class PipelineModel:
    dtype = np.dtype(np.float64)

    def __init__(self, steps: list[Any], final: Any, options: Options) -> None:
        for step in steps:
            refuse_vectorizers(step)
        described = next((s for s in (*steps, final) if hasattr(s, "n_features_in_")), None)
        if described is None:
            raise TreeOpError(f"the Pipeline's {name_of(steps[0])} is not fitted: call fit first")
        n_features, self._names = int(described.n_features_in_), feature_names(described)
        matrix, inputs = _input_matrix(n_features, row_types(options)), Inputs(self._names)
        for step in steps:
            matrix = apply(step, matrix, inputs)
        if not matrix.columns:
            raise TreeOpError("no column reaches the Pipeline's model")
        self._columns = matrix.columns
        given = RowTypes(matrix.typing, [column.type for column in matrix.columns], matrix.sparse)
        self._inner = read_member(final, options, example=None, row_types=given)
        self.answers: Answers = {
            name: functools.partial(_behind, steps, answer)
            for name, answer in self._inner.answers.items()
        }

        inner = self._inner.metadata
        _check_what_the_model_gets(final, inner, matrix, inputs)
        absent = inner.sparse_absent
        if matrix.sparse is not None:
            absent = "zero"
        elif absent != "zero" and not all(isinstance(step, _ENTRYWISE) for step in steps):
            absent = "undefined"
        self.metadata = dataclasses.replace(
            inner,
            trainer="sklearn",
            n_features=n_features,
            precision="float64",
            feature_names=self._names,
            categories=inputs.tables(),
            unused_columns=inputs.unused(n_features),
            sparse_absent=absent,
            object_arrays="float64",
            category_types_give="values",
            libsvm_first_index=None,
        )

    def emit(self, graph: Graph, rows: str) -> Emitted:
        writer, columns = Writer(graph, rows), self._columns
        dtype = np.result_type(graph.dtype, writer.holding_type(columns))
        matrix = writer.join(columns, dtype)
        name_columns(graph, matrix, rows, (_for_inspect(column.name) for column in columns))
        if isinstance(matrix, OneHotRows):
            names = (_for_inspect(column.name) for column in narrowed(columns)[0])
            name_columns(graph, matrix.narrow, rows, names)
        inner = self._inner.emit(graph.of_type(dtype), matrix)

        read = inner.tree_columns or range(len(columns))
        behind = [Derived(column.sources, self._text(column.name)) for column in columns]
        return Emitted(
            inner.outputs,
            tuple(None if n is None else columns[n].source for n in read),
            inner.margin.behind(behind),
        )

    def _text(self, name: Name) -> str:
        def text(piece: str | int) -> str:
            if isinstance(piece, str):
                return piece
            return self._names[piece] if self._names else f"x[{piece}]"

        return "".join(map(text, name))


def _input_matrix(width: int, given: RowTypes) -> Matrix:
    block, types = Block(width), given.columns or range(width)
    if len(types) != width:
        raise TreeOpError(f"a Pipeline was fitted on {width} columns, but gets {len(types)}")
    columns = (MatrixColumn(block, n, types[n], (n,), (n,)) for n in range(width))
    return Matrix(given.typing, tuple(columns), given.sparse)


def _for_inspect(name: Name) -> Name | str | int:
    return name[0] if len(name) == 1 else name


def _behind(steps: list[Any], answer: Callable[[Any], Any], rows: Any) -> Any:
    for step in steps:
        rows = step.transform(rows)
    return answer(rows)


def _flattened(pipeline: Any) -> list[Any]:
    """The steps, with those of a last step that is itself a Pipeline."""
    require_known(pipeline, Pipeline)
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
    for number in inner.unused_columns:
        del numbers[number]
    inputs.use_as_numbers(numbers.values(), final)
