"""What to call an operator's columns, categories and targets."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata
from ort_treeop.tools.inspect.operators import PlannedOperator

_UNREADABLE = ("catboost_hash", "xgboost_bytes")


class Names:
    """`features`, if given, stands in for the names in the model's metadata."""

    def __init__(
        self, operator: PlannedOperator, metadata: Metadata | None, features: Sequence[str] | None
    ) -> None:
        self._operator = operator
        self._features = features or (metadata and metadata.feature_names) or ()
        self._columns = metadata.tree_columns if metadata else ()
        self._labels = operator.labels
        self._categories = {}
        if metadata:
            self._categories = {
                table.column: table.values
                for table in metadata.categories
                if table.column is not None and table.value_type not in _UNREADABLE
            }
            if [len(labels) for labels in metadata.classes] == [operator.forest.n_targets]:
                self._labels = [str(label) for label in metadata.classes[0]]

    def feature(self, tree_column: int) -> str:
        column = self._input_column(tree_column)
        if column is None:
            return f"derived[{tree_column}]"
        if not self._features:
            return f"x[{column}]"
        if column >= len(self._features):
            raise TreeOpError(
                f"the trees test column {column}, counting from 0, "
                f"but there are only {len(self._features)} feature names"
            )
        return _visible(self._features[column])

    def threshold(self, value: float) -> str:
        """The shortest text that gives the exact value in the type that is compared."""
        with np.errstate(over="ignore"):
            narrow = np.float32(value)
        short = self._operator.dtype != np.float64 and float(narrow) == value
        return str(narrow if short else float(value)).removesuffix(".0")

    def member(self, tree_column: int, value: float) -> str:
        """A value that a column is tested to equal, as its category if it has one."""
        column = self._input_column(tree_column)
        categories = () if column is None else self._categories.get(column, ())
        if 0 <= value < len(categories) and value == int(value):
            return _visible(str(categories[int(value)]))
        return self.threshold(value)

    def target(self, target: int) -> str | None:
        """None where there is only one, and it has no name."""
        if self._labels:
            return _visible(self._labels[target])
        return f"target {target}" if self._operator.forest.n_targets > 1 else None

    def _input_column(self, tree_column: int) -> int | None:
        if not self._columns:
            return tree_column
        return self._columns[tree_column] if tree_column < len(self._columns) else None


def _visible(text: str) -> str:
    """Spell out the characters that would steer a terminal or that XML forbids."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs") or character in "\ufffe\uffff"
        else character
        for character in text
    )
