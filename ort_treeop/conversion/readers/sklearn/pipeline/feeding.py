"""Connect the input, the matrix that some steps make of it, and the model that reads it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline

from ort_treeop.columns.graph import (
    IN_FLOAT32,
    Column,
    Columns,
    columns_behind,
    input_columns,
    nodes_behind,
)
from ort_treeop.columns.terms import reads_terms
from ort_treeop.columns.types import ColumnType, RowTypes
from ort_treeop.conversion.model import Example, Model, NoExampleError, Options
from ort_treeop.conversion.monotone.moving import with_moved_thresholds
from ort_treeop.conversion.readers.sklearn.fitted import feature_names, name_of
from ort_treeop.conversion.readers.sklearn.members import read_member, row_types
from ort_treeop.conversion.readers.sklearn.pipeline.hashed import category_column
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix, require_exact
from ort_treeop.conversion.readers.sklearn.precision import expected_types
from ort_treeop.conversion.tested_terms import reading_tested_terms
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata

_COMPARING = frozenset(
    """trees onnx one_hot look_up rows_of search_sorted counters less less_equal greater
    greater_equal equal not_equal sign floor ceil rint""".split()  # noqa: SIM905
)
"""The functions of the column graph whose result may jump with an operand's last digit."""


def input_matrix(first: Any, options: Options) -> tuple[Matrix, Inputs]:
    """Make the matrix that the `first` step takes. If that does not tell, the example does."""
    given, names = row_types(options), feature_names(first)
    if hasattr(first, "n_features_in_"):
        width = int(first.n_features_in_)
    elif takes_documents(first):
        width = 1
    elif options.example is not None:
        width, listed = options.example.width(), options.example.column_names()
        names = None if listed is None else tuple(listed)
    elif given.columns is not None:
        width = len(given.columns)
    else:
        raise NoExampleError(
            f"the {name_of(first)} does not record which columns it takes: pass some rows as "
            "example=, or set n_features_in_ and feature_names_in_ when it is fitted"
        )
    columns = input_columns(width)
    if given.columns is None:
        given.typing.expected = expected_types(options, width, names)
    elif given.columns:
        if len(given.columns) != width:
            raise TreeOpError(
                f"a Pipeline was fitted on {width} columns, but gets {len(given.columns)}"
            )
        columns = Columns.of(
            c._replace(held_as=t) for c, t in zip(columns, given.columns, strict=True)
        )
    return Matrix(given.typing, columns, given.sparse), Inputs(width, names, options.example)


def takes_documents(step: Any) -> bool:
    """Say whether a step starts with a vectorizer, which does not record its one column."""
    if isinstance(step, FeatureUnion):
        return any(takes_documents(part) for _, part in step.transformer_list)
    return (
        takes_documents(step[0])
        if isinstance(step, Pipeline)
        else isinstance(step, CountVectorizer)
    )


def fed_by(inputs: Inputs, metadata: Metadata, **more: Any) -> Metadata:
    """Give a model's metadata, with the input of the steps before it in place of its own."""
    return dataclasses.replace(
        metadata,
        trainer="sklearn",
        n_features=inputs.width,
        precision="float64",
        feature_names=inputs.names,
        categories=inputs.tables(),
        unused_columns=inputs.unused(),
        object_arrays="float64",
        category_types_give="values",
        number_rules=inputs.rules(),
        lists="either" if inputs.makes_objects else "arrays",
        repeated_entries="undefined",
        sparse_frames="undefined",
        libsvm_first_index=None,
        **more,
    )


class _FedExample(NamedTuple):
    """Show a model the user's example, as far as its columns reach that model unchanged."""

    whole: Example
    matrix: Matrix
    inputs: Inputs

    def column_names(self) -> None:
        return None

    def width(self) -> int:
        return len(self.matrix.columns)

    def column_types(self, count: int, names: Sequence[str] | None) -> list[ColumnType | None]:
        own = self.whole.column_types(self.inputs.width, self.inputs.names)
        return [
            own[column.position] if _is_users(column, self.matrix) else None
            for column in self.matrix.columns
        ]

    def column_values(self, count: int, names: Sequence[str] | None, number: int) -> list[Any]:
        return self.inputs.shown(self.matrix.columns.at(number))


def fed_model(final: Any, matrix: Matrix, inputs: Inputs, options: Options) -> Model:
    """Read a model, and make it read the matrix. Its metadata still describes its own columns."""
    if not matrix.columns:
        raise TreeOpError("no column reaches the Pipeline's model")
    given = RowTypes(matrix.typing, [column.type for column in matrix.columns], matrix.sparse)
    example = options.example
    if example is not None and [each.source for each in matrix.columns] != [*range(inputs.width)]:
        example = _FedExample(example, matrix, inputs)
    inner = read_member(final, options, example=example, row_types=given)
    matrix = _check_what_the_model_gets(final, inner.metadata, matrix, inputs)
    model = inner.reading(matrix.columns)
    if matrix.columns.may_be_inexact:
        model = _behind_inexact_steps(model, final, matrix, inputs)
    return reading_tested_terms(model, inputs.width) if reads_terms(matrix.columns) else model


def _behind_inexact_steps(model: Model, final: Any, matrix: Matrix, inputs: Inputs) -> Model:
    """Move the monotone steps into the thresholds, and refuse to compare what remains inexact."""
    model = with_moved_thresholds(model, inputs.width, matrix.typing)
    _refuse_float32_steps(model)
    if model.metadata.precision == "float64" and any(c.inexact_step for c in matrix.columns):
        # Rewriting copies a node, but not its constants. The steps have checked their own tests.
        of_steps = {id(node.constants) for node in nodes_behind([matrix.columns])}
        for node in nodes_behind(model.head.values()):
            rounds = node.function == "trees" and node.params["forest"].precision == "float32"
            if node.function in _COMPARING and not rounds and id(node.constants) not in of_steps:
                require_exact(node.operands, final, matrix.typing)
    return model


def _refuse_float32_steps(model: Model) -> None:
    """Refuse an inexact step in float32 that has not moved, as no rounding hides its errors."""
    for column in columns_behind(model.head.values(), ("isnan", "is_marked")):
        if (step := column.node.inexact_step or "").endswith(IN_FLOAT32):
            raise TreeOpError(
                f"ONNX cannot repeat the rounding of {step}, and only monotone steps of one column "
                "move into thresholds: give it float64 columns, in training too"
            )


def _is_users(column: Column, matrix: Matrix) -> bool:
    return column.source is not None and matrix.typing.is_users_column(column.type)


def _check_what_the_model_gets(
    final: Any, inner: Metadata, matrix: Matrix, inputs: Inputs
) -> Matrix:
    if inner.n_features != len(matrix.columns):
        raise TreeOpError(
            f"the {name_of(final)} was fitted on {inner.n_features} columns, "
            f"but the steps before it give {len(matrix.columns)}"
        )
    numbers = dict(enumerate(matrix.columns))
    for categories in inner.categories:
        if categories.column is None:
            raise TreeOpError(f"the {name_of(final)} does not record which columns are categories")
        given = numbers.pop(categories.column)
        if (coded := category_column(given, categories, final, inputs)) != given:
            matrix = matrix.replacing([categories.column], [coded])
    for number in inner.unused_columns:
        del numbers[number]
    rules = {rule.column: vars(rule) for rule in inner.number_rules}
    for number, column in numbers.items():
        rule = {name: value for name, value in rules.get(number, {}).items() if name != "column"}
        if rule.pop("takes_codes", False) or inner.category_types_give == "codes":
            rule |= {"takes_codes": True} if _is_users(column, matrix) else {}
        inputs.use_as_numbers([column], final, **rule)
    inputs.makes_objects |= inner.lists != "arrays" and isinstance(matrix.columns.at(0).type, int)
    return matrix
