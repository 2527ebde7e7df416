"""Read a user's own model, or a subclass that predicts in its own way, through its converter."""

import copy
import dataclasses
from typing import Any

import numpy as np

from ort_treeop.columns.graph import Columns, inexact
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.live import library_class
from ort_treeop.conversion.readers.sklearn.answers import public_answers
from ort_treeop.conversion.readers.sklearn.fitted import class_fields, name_of
from ort_treeop.conversion.readers.sklearn.pipeline.feeding import fed_by, fed_model, input_matrix
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix
from ort_treeop.conversion.readers.sklearn.pipeline.tracing import Traced, TracedColumns
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    Result,
    classified,
    refused_by_any,
)
from ort_treeop.conversion.tree_sum import TreeSum
from ort_treeop.conversion.user_converters import UserConverter
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata


class ModelColumns(TracedColumns):
    """Serve as a model converter's `X`, which can also be passed to the models that we convert."""

    def __init__(self, owner: Any, matrix: Matrix, inputs: Inputs, options: Options) -> None:
        super().__init__(owner, matrix, inputs)
        self._matrix, self._options = matrix, options
        self.results: dict[int, Result] = {}

    def predict(self, model: Any) -> Any:
        """Give a model's column, or a list. The converter's own model acts as its base class."""
        return self._answer(model, "predict")

    def predict_proba(self, model: Any) -> Any:
        return self._answer(model, "predict_proba")

    def decision_function(self, model: Any) -> Any:
        return self._answer(model, "decision_function")

    def _answer(self, model: Any, method: str) -> Any:
        key, owner = id(model), self.trace.owner
        if key not in self.results:
            inner = _as_base_class(model) if model is owner else model
            fed = fed_model(inner, self._matrix, self.trace.inputs, self._options)
            self.results[key] = Result(fed, model)
        metadata = self.results[key].metadata
        if len(metadata.classes) > 1 or (not metadata.classes and metadata.predict_ndim == 2):
            raise TreeOpError(
                f"the {name_of(model)} has several outputs, and X.{method} takes a model of one"
            )
        answer = self.results[key].of(method)
        answer = answer.named([(f"{method} {n}",) for n in range(len(answer))])
        columns = [Traced(self.trace, column) for column in answer]
        return columns[0] if len(columns) == 1 else columns


def read(model: Any, converter: UserConverter, options: Options) -> Model:
    options.refuse(
        "rounds", "raw_scores", source=f"a {name_of(model)}, which has its own converter"
    )
    inner = dataclasses.replace(options, accuracy="float64")
    matrix, inputs = input_matrix(model, inner)
    X = ModelColumns(model, matrix, inputs, inner)
    columns = Columns.of(X.run(converter))
    inputs.use_as_numbers(columns, model)
    columns = inexact(columns, f"the converter for {name_of(model)}")

    classes = getattr(model, "classes_", None)
    fields: dict[str, Any] = {"task": "regression", "predict_ndim": 1 if len(columns) == 1 else 2}
    if classes is not None and len(classes):
        if len(columns) - len(classes) not in (0, 1):
            raise TreeOpError(
                f"the converter for {name_of(model)} must return a probability for each of its "
                f"{len(classes)} classes, and after them perhaps the position of the label"
            )
        fields = class_fields([np.asarray(classes)])
    results = list(X.results.values())
    refusals = (each.metadata.refusal for each in results)
    metadata = Metadata("sklearn", n_features=1, precision="float64", **fields)
    metadata = fed_by(
        inputs, metadata, sparse_absent="undefined", refusal=next(filter(None, refusals), None)
    )

    head = {"prediction": columns.cast("float64")}
    if metadata.classes:
        count = len(metadata.classes[0])
        head = classified(metadata, columns[:count].cast("float64"), columns[count:] or None)
    tree_sum = results[0].tree_sum.inside(name_of(model)) if len(results) == 1 else TreeSum()
    answers = public_answers(model, metadata)
    return Model(
        metadata, head | refused_by_any(results), np.dtype(np.float64), tree_sum, answers=answers
    )


def _as_base_class(model: Any) -> Any:
    base = library_class(model)
    if base is None:
        raise TreeOpError(
            f"a {name_of(model)} derives from no trainer's class: pass a model that it holds"
        )
    plain = copy.copy(model)
    plain.__class__ = base
    return plain
