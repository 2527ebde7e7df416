"""Define the options that a reader takes, and the model that it gives."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.graph import OWN_BITS, Columns, Node, Precision, input_columns, substitution
from ort_treeop.columns.one_hot import sparing_one_hot
from ort_treeop.columns.types import ColumnType, RowTypes
from ort_treeop.conversion.tree_sum import Term, TreeSum
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest
from ort_treeop.metadata import Metadata, Scalar

Answers = Mapping[str, Callable[[Any], Any]]
"""For Predictor's methods by name, a live trainer's own answer on an array or a table of rows."""

ChangedForest = tuple[Forest, Columns, Sequence[int] | None]
"""A forest, the columns that it reads, and which of the former ones those are, if not all."""
ForestChange = Callable[[Forest, Columns], ChangedForest]

Accuracy = Literal["usual", "float64", "trainer"]
"""What a model's file needs of one that it holds: the usual scores; scores in float64; or even a
float32 trainer's own rounding, since it would magnify a last digit."""


Head = dict[str, Columns]
"""A model's results, by name. `prediction`, `scores` and `margins` are numbers. `winner` is the
position of each output's label among its classes, and `probabilities` are those of one output after
another. `refused` marks the rows that the trainer would not take."""


@dataclass(frozen=True)
class Model:
    """Hold a converted model as plain data. `lower` writes it as ONNX, and `state.py` stores it."""

    metadata: Metadata
    head: Head
    dtype: np.dtype
    """The type of the rows, unless the caller chooses one."""
    tree_sum: TreeSum = field(default_factory=TreeSum)
    labels: Sequence[Sequence[Scalar]] = ()
    """What each output's winners stand for, if not for `metadata.classes`."""
    default_offsets: NDArray[np.float64] | None = None
    """What the input `base_margin` holds if it is not fed."""
    answers: Answers = field(default_factory=dict)
    """What the conversion is checked against. It is empty for a file, and is never stored."""

    @property
    def roots(self) -> list[Columns]:
        terms = self.tree_sum.terms
        return [*self.head.values(), *(c for each in terms for c in (each.columns, each.features))]

    def reading(self, columns: Columns, scores: Precision = "scores") -> "Model":
        """Give the same model on these columns in place of its input, adding in `scores`."""

        def change(node: Node) -> Columns:
            is_sum = node.precision == "scores"
            return sparing_one_hot(dataclasses.replace(node, precision=scores) if is_sum else node)

        return self._substituted(columns, change)

    def with_forests(self, n_inputs: int, change: ForestChange) -> "Model":
        """Rewrite each forest, in its node and in its term. The input has so many columns."""

        def change_node(node: Node) -> Columns:
            if node.function != "trees":
                return node.columns
            forest, columns, _ = change(node.params["forest"], node.inputs[0])
            params = {**node.params, "forest": forest}
            return dataclasses.replace(node, inputs=(columns,), params=params).columns

        def change_term(term: Term) -> Term:
            forest, columns, kept = change(term.forest, term.columns)
            players = term.players if kept is None else [term.players[n] for n in kept]
            return dataclasses.replace(term, forest=forest, columns=columns, players=players)

        model = self._substituted(input_columns(n_inputs), change_node)
        terms = tuple(map(change_term, model.tree_sum.terms))
        return dataclasses.replace(model, tree_sum=dataclasses.replace(model.tree_sum, terms=terms))

    def with_own_bits(self) -> "Model":
        """Give the model that has the trainer's own bits even in a file."""

        def change(node: Node) -> Columns:
            is_choice = node.function == "choose" and node.params["choice"] == OWN_BITS
            return node.inputs[0] if is_choice else node.columns

        return self.with_nodes(change)

    def with_nodes(self, change: Callable[[Node], Columns]) -> "Model":
        """Put in each node's place the columns that `change` gives for it."""
        return self._substituted(input_columns(self.metadata.n_features), change)

    def _substituted(self, columns: Columns, change: Callable[[Node], Columns]) -> "Model":
        mapped = substitution(self.roots, columns, change)
        head = {name: mapped(each) for name, each in self.head.items()}
        return dataclasses.replace(self, head=head, tree_sum=self.tree_sum.mapped(mapped))

    def described(self, **changes: Any) -> "Model":
        """Give the same model with these changes to its metadata."""
        return dataclasses.replace(self, metadata=dataclasses.replace(self.metadata, **changes))


class Example(Protocol):
    """Tell a reader the names, types and values of the columns in the user's example rows."""

    def column_names(self) -> Sequence[str] | None:
        """Give the names of the columns, or None for an array."""

    def width(self) -> int: ...

    def column_types(self, count: int, names: Sequence[str] | None) -> list[ColumnType | None]:
        """Give the type of each of a model's columns, or None where the rows lack it."""

    def column_values(self, count: int, names: Sequence[str] | None, number: int) -> list[Any]:
        """Give the cells of one of a model's columns, or none if the rows lack it."""


class NoExampleError(TreeOpError):
    """The model converts only with example rows."""


class UnknownFormatError(TreeOpError):
    """The source is not of this reader's format at all, as opposed to a damaged file of it."""


@dataclass(frozen=True)
class Options:
    """Hold the caller's choices, which `convert` documents."""

    dtype: np.dtype | None = None
    rounds: int | None = None
    raw_scores: bool = False
    feature_order: Sequence[str] | None = None
    missing: float | None = None
    example: Example | None = None
    accuracy: Accuracy = "usual"
    row_types: RowTypes | None = None
    """Set by a scikit-learn model, for the models that it holds."""
    read_object: Callable[[Any, "Options"], Model] | None = None
    """Set by the registry, for the readers of models that hold others."""

    def read_inner(self, model: Any, **changes: Any) -> Model:
        """Read a model that another holds, with these options but for `changes`."""
        assert self.read_object is not None
        return self.read_object(model, dataclasses.replace(self, **changes))

    def kept_rounds(self, available: int, default: int | None = None) -> int:
        """Say how many boosting rounds to convert. `default` is early stopping's choice."""
        if self.rounds is None:
            return available if default is None else min(default, available)
        if self.rounds > available:
            raise TreeOpError(f"{self.rounds} rounds were asked for; the model has {available}")
        return self.rounds

    def refuse(self, *names: str, source: str) -> None:
        """Refuse the named options, if they were given, as meaning nothing for `source`."""
        for name in names:
            if getattr(self, name) is not None and getattr(self, name) is not False:
                raise TreeOpError(f"the option {name} does not apply to {source}")
