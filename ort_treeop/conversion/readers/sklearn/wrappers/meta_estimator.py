"""Read the members of a wrapper, and give them one input."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ort_treeop.columns.graph import Columns, Precision, input_columns
from ort_treeop.columns.types import RowTypes, TypeOf
from ort_treeop.conversion.model import Accuracy, Head, Model, Options
from ort_treeop.conversion.readers.sklearn.answers import public_answers
from ort_treeop.conversion.readers.sklearn.fitted import class_fields, feature_names, name_of
from ort_treeop.conversion.readers.sklearn.members import read_member, row_types
from ort_treeop.conversion.readers.sklearn.precision import DOUBLE, SINGLE
from ort_treeop.conversion.readers.sklearn.wrappers.results import Result, refused_by_any
from ort_treeop.conversion.readers.sklearn.wrappers.shared_columns import recode, shared_table
from ort_treeop.conversion.tree_sum import TreeSum
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable, Metadata, NumberRule, joint_rules

_ACCURACIES = ("usual", "float64", "trainer")


class Member(NamedTuple):
    estimator: Any
    model: Model
    columns: Sequence[int | None]
    """For each of its columns, the wrapper's, or None for one that the wrapper computes."""

    def has(self, method: str) -> bool:
        return hasattr(self.estimator, method)


class MetaEstimator:
    """Combine the members of a meta-estimator into one model.

    First `add` each member, then `describe` the wrapper, `ask` the members, and get the `model`.

    accuracy: what the wrapper needs of its members' scores.
    compares: a member's last bit may decide a branch, so even a file must have it.
    """

    def __init__(
        self, wrapper: Any, options: Options, accuracy: Accuracy = "usual", compares: bool = False
    ) -> None:
        self.compares = compares
        options.refuse("rounds", "raw_scores", source=f"a {name_of(wrapper)}")
        asked = "float64" if options.dtype == DOUBLE else options.accuracy
        accuracy = max(accuracy, asked, options.accuracy, key=_ACCURACIES.index)
        self._options = dataclasses.replace(options, accuracy=accuracy)
        self._wrapper = wrapper
        self.members: list[Member] = []
        self._shared: dict[int | None, CategoryTable] = {}
        self._results: list[Result] = []

    def add(self, estimator: Any) -> Member:
        """Add a member that is given the rows as they come."""
        model = read_member(estimator, self._options)
        self.members.append(Member(estimator, model, range(model.metadata.n_features)))
        return self.members[-1]

    def add_on_array(
        self, estimator: Any, columns: Sequence[int | None], computed: Sequence[TypeOf] = ()
    ) -> Member:
        """Add one that is given an array of some columns, and others of the `computed` types."""
        given, types = row_types(self._options), list(computed)
        reads_input = any(column is not None for column in columns)
        if reads_input:
            own = given.columns or range(self._wrapper.n_features_in_)
            types.append(given.typing.common("numbers", own))
        common = [given.typing.common("numbers", types)] * len(columns)
        rows = RowTypes(given.typing, common, given.sparse if reads_input else False)
        model = read_member(estimator, self._options, row_types=rows, example=None)
        self.members.append(Member(estimator, model, columns))
        return self.members[-1]

    def describe(self, classes: Sequence[Any] = (), **fields: Any) -> Metadata:
        """Make the metadata. `classes` has each output's labels, and `fields` overrule the rest."""
        readers = [each for each in self.members if set(each.columns) != {None}]
        inner = [member.model.metadata for member in readers]
        count, names = self._columns()
        absent = {each.sparse_absent for each in inner}
        if any(None in member.columns for member in readers):
            absent.add("zero")  # Sparse rows would leave out the zeros that are computed, too.
        tables, used = self._tables(names)
        self._shared = {table.column: table for table in tables}
        zeros = {member.model.metadata.stored_zeros for member in self.members}
        lists = {m.model.metadata.lists if _is_whole(m) else "arrays" for m in readers}
        is_wide = any(each.precision == "float64" for each in inner)
        are_float32 = all(each.model.metadata.answer_dtype == "float32" for each in self.members)
        refusals = (member.model.metadata.refusal for member in self.members)
        usual: dict[str, Any] = {
            "task": "regression",
            "precision": "float64" if is_wide else "float32",
            "feature_names": names,
            "categories": tables,
            "unused_columns": tuple(sorted(set(range(count)) - used)),
            "sparse_absent": absent.pop() if len(absent) == 1 else "undefined",
            "answer_dtype": "float32" if are_float32 else "float64",
            "refusal": next(filter(None, refusals), None),
            "number_rules": self._rules(),
            "lists": lists.pop() if len(lists) == 1 else "either",
            "sparse_frames": "undefined",
            "stored_zeros": next((m for m in ("imputed", "undefined") if m in zeros), "zero"),
        }
        if any(m.model.metadata.category_types_give == "codes" for m in readers if _is_whole(m)):
            usual["category_types_give"] = "codes"
        if len(classes):
            usual |= class_fields(classes)
        return Metadata("sklearn", n_features=count, **usual | fields)

    def ask(self, member: Member, columns: Columns | None = None) -> Result:
        """Give a member's answers on these columns, or else on the wrapper's own that it takes."""
        model, taken = member.model, [n for n in member.columns if n is not None]
        model = model.with_own_bits() if self.compares else model
        given, shared = input_columns(taken) if columns is None else columns, self._shared
        recoded = {
            own.column: recode(given[own.column], shared[member.columns[own.column]], own).at(0)
            for own in model.metadata.categories
            if own.column is not None
        }
        if recoded:
            given = Columns.of(recoded.get(n, column) for n, column in enumerate(given))
        scores: Precision = "float32" if model.dtype == SINGLE else "scores"
        model = model.reading(given, scores if self._options.accuracy == "usual" else "float64")
        self._results.append(Result(model, member.estimator))
        return self._results[-1]

    def model(self, metadata: Metadata, head: Head, tree_sum: TreeSum | None = None) -> Model:
        has_hashes = any(table.unseen == "hash" for table in metadata.categories)
        if has_hashes and self._options.dtype == SINGLE:
            raise TreeOpError("float32 cannot hold CatBoost's hashes: use the default dtype")
        is_float32 = all(member.model.dtype == SINGLE for member in self.members) and not has_hashes
        return Model(
            metadata,
            head | refused_by_any(self._results),
            SINGLE if is_float32 else DOUBLE,
            tree_sum or TreeSum(),
            answers=public_answers(self._wrapper, metadata),
        )

    def _columns(self) -> tuple[int, tuple[str, ...] | None]:
        whole = [member.model.metadata for member in self.members if _is_whole(member)]
        if not whole:
            return int(self._wrapper.n_features_in_), feature_names(self._wrapper)
        named = [each.feature_names for each in whole if each.feature_names]
        # LightGBM stores a space as an underscore.
        spellings = {tuple(name.replace(" ", "_") for name in names) for names in named}
        if len({each.n_features for each in whole}) > 1 or len(spellings) > 1:
            raise TreeOpError(
                f"the members of the {name_of(self._wrapper)} were fitted on different columns: "
                "fit them on one table, and let a ColumnTransformer choose each one's"
            )
        return whole[0].n_features, min(named, default=None)

    def _rules(self) -> tuple[NumberRule, ...]:
        rules: list[NumberRule] = []
        plain: set[int | None] = set()
        for member in self.members:
            metadata = member.model.metadata
            for rule in metadata.number_rules:
                if (column := member.columns[rule.column]) is None:
                    continue
                if not _is_whole(member):  # The wrapper makes an array, perhaps of floats.
                    none_is = "missing" if rule.none_is == "missing" else "error"
                    rule = dataclasses.replace(rule, takes_codes=False, none_is=none_is)
                rules.append(dataclasses.replace(rule, column=column))
            others = {*metadata.unused_columns, *(rule.column for rule in metadata.number_rules)}
            plain.update(column for n, column in enumerate(member.columns) if n not in others)
        return joint_rules(rules, plain)

    def _tables(self, names: Sequence[str] | None) -> tuple[tuple[CategoryTable, ...], set[Any]]:
        """Give the shared tables, and the columns that any member reads."""
        holds = f"the members of the {name_of(self._wrapper)}"
        listed: dict[Any, list[CategoryTable]] = defaultdict(list)
        numbers = set()
        for member in self.members:
            metadata = member.model.metadata
            tables = {table.column: table for table in metadata.categories}
            if None in tables:
                raise TreeOpError(
                    f"one of {holds} does not record which columns are categories: pass some "
                    "training rows as example= (in the command, --example)"
                )
            unused = set(metadata.unused_columns)
            for own, column in enumerate(member.columns):
                if own in tables:
                    listed[column].append(dataclasses.replace(tables[own], column=column))
                elif own not in unused:
                    numbers.add(column)
        shared = []
        for column, found in listed.items():
            if column is None:
                raise TreeOpError(f"one of {holds} takes another's prediction for a category")
            place = f"column {names[column] if names else column!r}"
            if column in numbers:
                raise TreeOpError(
                    f"{holds} read {place} both as categories and as numbers, which one column of "
                    "X cannot serve: give them a copy of it each, or an encoder"
                )
            shared.append(shared_table(found, place))
        return tuple(shared), (numbers | set(listed)) - {None}


def _is_whole(member: Member) -> bool:
    return isinstance(member.columns, range)
