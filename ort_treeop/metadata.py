"""Store and read what a converted model says about itself.

Each field of `Metadata` is one key, `ort_treeop.<field>`, whose value is JSON. A reader ignores
keys that it does not know and gives absent ones their default, so a later release may add keys;
the version rises only if an old reader would misread the file.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import numpy as np
import onnx

from ort_treeop.errors import TreeOpError
from ort_treeop.stored.keys import with_implied_keys

PREFIX = "ort_treeop."
VERSION = 3
REFUSED = "refused"
"""The output that marks the rows to which `Metadata.refusal` applies."""
UNSEEN_BY_MEMBER = "a member has not seen this category"
"""Names the node that fails a run on purpose, where one member of a wrapper refuses a category."""
NO_EXACT_ANSWER = "a function of the Pipeline has no exact answer"
"""Begins the name of a node that fails a run on purpose, though the trainer may take the row."""
# Some releases of ONNX Runtime upload a model's `metadata_props`. Only these keys, which hold
# nothing of the user's data, go there. All others go in the graph's `metadata_props`.
_MODEL_KEYS = frozenset(
    PREFIX + name
    for name in (
        *("version", "trainer", "task", "n_features", "precision", "sparse_absent", "raw_scores"),
        *("class_dtype", "predict_returns", "predict_ndim", "proba_layout"),
        *("tree_columns", "unused_columns", "base_margin", "null_predictions", "inputs"),
    )
)

Scalar = str | int | float | bool
Precision = Literal["float32", "float64"]


@dataclass(frozen=True)
class CategoryTable:
    """List the categories of one column. `X` holds a category's position in `values`."""

    column: int | None
    """None if LightGBM does not say: the tables then go to a frame's category columns in order."""
    values: tuple[Scalar, ...]
    value_type: Literal[
        "string",
        "integer",
        "float",
        "boolean",
        "catboost_hash",
        "xgboost_bytes",
        "interval",
        "date",
        "duration",
        "text",
    ]
    """`catboost_hash`: CatBoost's signed 32-bit hash of the category's text. `xgboost_bytes`: text
    beyond ASCII as XGBoost stored it, a character per byte; see `xgboost_names`. `interval`: the
    text of pandas' intervals. The last three have no `values`: `X` holds microseconds, or nothing
    of a text, whose terms have an input."""
    unseen: Literal["missing", "minus_one", "error", "hash"] = "missing"
    """What `X` holds for any other category: NaN, -1, or nothing, as the trainer refuses it. With
    `hash`, it holds every category's hash, and `values` are the known ones, if they all show."""
    arrays_hold: Literal["codes", "values", "either"] = "codes"
    """What the trainer expects in a plain array: positions already, or categories to look up.
    `either`: the members of a wrapper disagree, so only text can stand there."""
    none_code: int | None = None
    """What `X` holds for None in an array or frame, if the trainer tells it from NaN."""
    nan_code: int | None = None
    """The same for NaN. `X` holds NaN if there is no code, and for rows from files or records."""
    by_text: bool = False
    """The trainer looks a cell up by its text. A boolean then stands for `true` or `false`, and in
    a table of floats, a text stands for a number only if Java writes that number so."""
    pandas_na: Literal["missing", "unseen", "error"] = "missing"
    """What `pandas.NA` is in an array or frame. scikit-learn's encoders tell it from NaN."""
    order_matters: bool = False
    """The trainer takes one code as missing, so a category type must list exactly `values`."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_items("values", self.values, Scalar)
        _check_items("the code of a missing value", (self.none_code, self.nan_code), int | None)

    @property
    def needs_float64(self) -> bool:
        """Say whether float32 would round what `X` holds."""
        return self.unseen == "hash" or self.value_type in ("date", "duration")

    @property
    def unseen_codes(self) -> list[float]:
        """Give a value for `X` that stands for any unseen category, or none if that is refused."""
        codes = {"missing": np.nan, "minus_one": -1, "hash": 2**32}  # No hash is so large.
        return [codes[self.unseen]] if self.unseen in codes else []


@dataclass(frozen=True)
class NumberRule:
    """Say how the trainer reads a column that has no category table, if not simply as numbers."""

    column: int
    takes_codes: bool = False
    """From a column of a category type, it takes the codes and not the values."""
    none_is: str | float = "missing"
    """What None is among the objects of an array or frame: `missing`, an `error`, or a number."""
    only_gaps_count: bool = False
    """It only asks whether a value is missing, so the column may hold text."""
    exact_integers: bool = False
    """It computes with integers as they are, so `X` must not round one."""

    def __post_init__(self) -> None:
        _check_items("a rule's column", (self.column,), int)
        if self.none_is not in ("missing", "error"):
            _check_items("none_is", (self.none_is,), int | float)


def joint_rules(rules: Iterable[NumberRule], plain: Container[Any]) -> tuple[NumberRule, ...]:
    """Merge the rules of all that read a column. The `plain` ones are also read with no rule."""
    joint: dict[int, NumberRule] = {}
    for rule in rules:
        other = joint.get(rule.column, NumberRule(rule.column) if rule.column in plain else rule)
        joint[rule.column] = NumberRule(
            rule.column,
            rule.takes_codes or other.takes_codes,
            rule.none_is if rule.none_is == other.none_is else "error",
            rule.only_gaps_count and other.only_gaps_count,
            rule.exact_integers or other.exact_integers,
        )
    return tuple(rule for column, rule in sorted(joint.items()) if rule != NumberRule(column))


@dataclass(frozen=True)
class Metadata:
    """Hold all that is needed to feed a converted graph, and to answer as its trainer does."""

    trainer: str
    """Where the model came from, for people to read. Nothing acts on it."""
    task: Literal["regression", "classification", "outlier_detection"]
    """The graph's outputs: `prediction`; `label` and `probabilities`; `label` and `scores`."""
    n_features: int
    precision: Precision
    """The type in which the trainer compares. With float32, it rounds wider input first."""
    feature_names: tuple[str, ...] | None = None
    """None if the trainer was given no names, even where it made some up (`f0`, `Column_0`)."""
    categories: tuple[CategoryTable, ...] = ()
    sparse_absent: Literal["zero", "missing", "undefined"] = "zero"
    """What an entry that a sparse matrix leaves out means. `undefined`: no value stands for it."""
    classes: tuple[tuple[Scalar, ...], ...] = ()
    """For each output of a classifier, its labels in the order of `probabilities`."""
    class_dtype: str | None = None
    """The NumPy type of the trainer's labels, such as `int32`, `object` or `<U5`."""
    predict_returns: Literal["prediction", "label", "probabilities", "indicator"] = "prediction"
    """What the trainer's `predict` gives. `indicator`: 1.0 for each probability above a half."""
    predict_ndim: Literal[1, 2] = 1
    """1 if `predict` gives `[N]` (of two probabilities, the second), 2 if it gives `[N, K]`."""
    proba_layout: Literal["matrix", "list", "positive", "none"] = "matrix"
    """`predict_proba`: `[N, C]`; one `[N, C]` per output; `[N, K]`, each output's class 1; or
    there is none, and so no output `probabilities`."""
    raw_scores: bool = False
    """The link was left out on request, and `prediction` holds margins."""
    tree_columns: tuple[int | None, ...] = ()
    """If the tree node reads other columns than `X`'s: the column of `X` behind each, or None."""
    unused_columns: tuple[int, ...] = ()
    """Columns that a Pipeline drops unread. A table may lack them, and `X` holds any number."""
    answer_dtype: Precision = "float64"
    """The type of the trainer's values and probabilities."""
    other_arrays: Literal["exact", "float32"] = "exact"
    """How the trainer reads an array that is neither float32 nor float64."""
    object_arrays: Precision = "float64"
    """The type to which the trainer rounds an array of Python numbers."""
    category_types_give: Literal["values", "codes"] = "values"
    """What the trainer takes from a column of a category type that has no table here."""
    number_rules: tuple[NumberRule, ...] = ()
    lists: Literal["arrays", "objects", "either"] = "arrays"
    """What the trainer makes of nested lists: what NumPy does, or an array of objects. `either`:
    its parts disagree."""
    repeated_entries: Literal["summed", "undefined"] = "undefined"
    """What becomes of two entries at one place of a sparse matrix that is not of float32."""
    stored_zeros: Literal["zero", "undefined", "imputed"] = "zero"
    """`undefined`: the trainer tells a stored zero from an absent entry, and `X` cannot.
    `imputed`: the same, and a step stores a zero for NaN."""
    sparse_frames: Literal["dense", "sparse", "undefined"] = "dense"
    """What the trainer makes of a pandas frame whose columns are all sparse. `undefined`: it may
    make a sparse matrix of any such columns."""
    libsvm_first_index: int | None = None
    """The libsvm index of the first column, if the trainer reads such files itself."""
    base_margin: Literal["none", "replaces", "adds"] = "none"
    """What the graph's optional input `base_margin` does to the base score, if it has one."""
    column_types: tuple[str, ...] | None = ()
    """The NumPy type of each column for which the graph is exact. It is empty if any types will
    do, and None if no NumPy types make the steps compute as the graph does."""
    type_rules: dict[str, Any] | None = None
    """How the precision of a Pipeline's steps follows from the columns' types: see `TypeRules`."""
    null_predictions: bool = False
    """A row may have no prediction: its scores are NaN, and its label is NaN or empty text."""
    refusal: str | None = None
    """Why the trainer refuses the rows for which the graph's output `refused` is true."""
    contributions: dict[str, Any] | None = None
    """What the columns of the output `contributions` are, if the graph has it."""
    inputs: Literal["matrix", "columns"] = "matrix"
    """With `columns`, the graph has an input for each column, and makes `X` itself."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_items("n_features", (self.n_features,), int)
        _check_items("feature_names", self.feature_names or (), str)
        _check_items("tree_columns", self.tree_columns, int | None)
        _check_items("unused_columns", self.unused_columns, int)
        _check_items("column_types", self.column_types or (), str)
        for labels in self.classes:
            _check_items("classes", labels, Scalar)
        if self.feature_names is not None and len(self.feature_names) != self.n_features:
            raise TreeOpError(
                f"the model has {self.n_features} features but {len(self.feature_names)} names"
            )
        for kind, records in (("category table", self.categories), ("rule", self.number_rules)):
            for column in (each.column for each in records):
                if column is not None and not 0 <= column < self.n_features:
                    raise TreeOpError(f"a {kind} is for column {column} of {self.n_features}")


def takes_documents(metadata: Metadata | None) -> bool:
    """Say whether a model's rows are bare texts, as a vectorizer takes them."""
    if metadata is None or metadata.n_features != 1 or metadata.feature_names:
        return False
    return any(table.value_type == "text" for table in metadata.categories)


def joint_pandas_na(meanings: Iterable[Any]) -> Any:
    """Give a table's `pandas_na`, from what `pandas.NA` is to each that reads the column."""
    distinct = set(meanings) or {"missing"}
    return distinct.pop() if len(distinct) == 1 else "error"


def python_value(value: Any) -> Any:
    """Replace a NumPy scalar by Python's own number or string."""
    return value.item() if isinstance(value, np.generic) else value


def category_table(column: int | None, values: Any, **rules: Any) -> CategoryTable:
    """Make a table from a list or array of categories, taking `value_type` from them."""
    plain = tuple(map(python_value, values))
    kinds = {type(value) for value in plain}
    if not kinds <= {str, int, float, bool}:
        raise TreeOpError(f"the categories of column {column} are not all text or numbers")
    value_type: Any = "string"
    if kinds and str not in kinds:
        value_type = "float" if float in kinds else "integer" if int in kinds else "boolean"
    return CategoryTable(column, plain, value_type, **rules)


def is_word(category: Any) -> bool:
    """Say whether a category is text that cannot pass for a number, even in a CSV file."""
    if not isinstance(category, str):
        return False
    try:
        float(category)
    except ValueError:
        return True
    return False


def xgboost_names(table: CategoryTable, categories: Sequence[str]) -> tuple[str, ...]:
    """Recover the text of an `xgboost_bytes` table from the categories of the column to score.

    From a pandas frame, XGBoost cuts the names' UTF-8 bytes at their lengths in characters, which
    garbles them and loses the end. So the names are known only if `categories` garble to the same
    pieces. Failing that the pieces are read as UTF-8, which is right for a model trained on Arrow.
    """
    text = "".join(categories).encode().decode("latin-1")
    ends = itertools.accumulate(map(len, categories), initial=0)
    if tuple(text[start:end] for start, end in itertools.pairwise(ends)) == table.values:
        return tuple(categories)
    pieces = (str(piece).encode("latin-1") for piece in table.values)
    return tuple(piece.decode(errors="surrogateescape") for piece in pieces)


def metadata_entries(metadata: Metadata) -> dict[str, str]:
    """Give each key, without its prefix, and its JSON."""
    fields = {"version": VERSION, **vars(metadata)}
    return {name: json.dumps(value, default=vars) for name, value in fields.items()}


def write_metadata(model: onnx.ModelProto, metadata: Metadata) -> None:
    """Store `metadata` in `model`, in place of any of our keys that it has."""
    for props in (model.metadata_props, model.graph.metadata_props):
        for entry in [entry for entry in props if entry.key.startswith(PREFIX)]:
            props.remove(entry)
    for name, text in metadata_entries(metadata).items():
        owner = model if PREFIX + name in _MODEL_KEYS else model.graph
        owner.metadata_props.add(key=PREFIX + name, value=text)


def stored_version(model: onnx.ModelProto) -> str | None:
    return next((e.value for e in model.metadata_props if e.key == f"{PREFIX}version"), None)


def read_metadata(model: onnx.ModelProto) -> Metadata | None:
    """Return the metadata of a file of any version, or None for a model that we did not convert."""
    if stored_version(model) is None:
        return None
    entries = {
        entry.key.removeprefix(PREFIX): entry.value
        for entry in (*model.metadata_props, *model.graph.metadata_props)
        if entry.key.startswith(PREFIX)
    }
    return parse_metadata(with_implied_keys(entries, model.graph.name))


def parse_metadata(entries: Mapping[str, str]) -> Metadata:
    """Undo `metadata_entries`."""
    if entries["version"] not in map(str, range(1, VERSION + 1)):
        raise TreeOpError(
            f"{PREFIX}version is {entries['version']}, and this release reads up to {VERSION}: "
            "upgrade ort-treeop"
        )
    if "categories" not in entries:
        raise TreeOpError(
            f"the graph has lost its {PREFIX}* metadata, as it does in tools that rebuild graphs: "
            "use the file that convert wrote"
        )
    try:
        fields = {
            name: _frozen(json.loads(text)) for name, text in _known(Metadata, entries).items()
        }
        for name, kind in (("categories", CategoryTable), ("number_rules", NumberRule)):
            fields[name] = tuple(kind(**_known(kind, each)) for each in fields.get(name, ()))
        return Metadata(**fields)
    except (ValueError, TypeError, RecursionError) as error:
        raise TreeOpError(f"the model's {PREFIX}* metadata is damaged: {error}") from error


def _known(record_type: Any, entries: Mapping[str, Any]) -> dict[str, Any]:
    return {f.name: entries[f.name] for f in dataclasses.fields(record_type) if f.name in entries}


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    is_flat = {list, dict}.isdisjoint(map(type, value))
    return tuple(value if is_flat else map(_frozen, value))


def _check_items(name: str, items: Iterable[Any], kind: Any) -> None:
    for item in {type(item): item for item in items}.values():
        if not isinstance(item, kind):
            raise TreeOpError(f"{name} cannot hold {item!r}")


def _check_choices(record: Any) -> None:
    kind: type = type(record)
    for name, choices in _choices(kind).items():
        if (value := getattr(record, name)) not in choices:
            raise TreeOpError(f"{name} is {value!r}, not one of {choices}")


@functools.cache
def _choices(kind: type) -> dict[str, tuple[Any, ...]]:
    fields = dataclasses.fields(kind)
    return {each.name: get_args(each.type) for each in fields if get_origin(each.type) is Literal}
