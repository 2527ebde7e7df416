"""Record what a user's function does with categories, as look-up tables that pandas fills.

A computed column of text is *labelled*: it holds codes, and its `fills` give each code's label.
"""

import collections
import itertools
import numbers
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ort_treeop.categories import values as cells
from ort_treeop.columns.graph import Column, Columns, apply, look_up, where
from ort_treeop.conversion.model import NoExampleError
from ort_treeop.conversion.readers.sklearn.categories import (
    NAN,
    OTHER_MISSING,
    as_keys,
    is_missing,
    is_number,
)
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import (
    REFUSED,
    REST,
    labelled,
    relabelled,
)
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import compared, place_of, require_exact
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import NO_EXACT_ANSWER

Operation = Callable[[Any], Any]
"""Takes a Series, and gives one."""

_MOST_LONE_VALUES = 0.02
"""The share of an example's rows whose value is met once estimates that of unseen values."""
_MOST_PAIRS = 2**14
_ACROSS_ROWS = ("cat", "get_dummies", "repeat")


def is_text(operand: Any) -> bool:
    """Say whether this is a constant of text, or a stand-in that is known to hold labels."""
    if not hasattr(operand, "column"):
        return isinstance(operand, str)
    shown = operand.trace.inputs.shown(operand.column)
    return bool(operand.column.fills) or isinstance(first_given(shown), str)


def first_given(shown: list[Any]) -> Any:
    return next((each for each in shown if not cells.is_missing(each)), None)


def is_among(traced: Any, values: Any) -> Any:
    if isinstance(values, str):
        raise TreeOpError("isin takes a list of values")
    keys = as_keys(list(values))
    return answered(traced, keys, lambda column: column.isin(keys), f" in {keys!r:.60}")


def equals(traced: Any, text: str, is_wanted: bool) -> Any:
    if traced.column.source is not None and not traced.column.fills:
        # Whether pandas.NA equals a text is itself missing, and `X` holds it as it holds NaN.
        traced.trace.inputs.note_pandas_na(traced.column, "error")
    suffix = f" {'=' if is_wanted else '!='} {text}"
    return answered(traced, [text], lambda column: (column == text) == is_wanted, suffix)


def mapped(traced: Any, table: Any) -> Any:
    import pandas as pd

    if type(table) not in (dict, collections.OrderedDict, collections.defaultdict, pd.Series):
        raise TreeOpError("map converts with a function, a dict or a Series")
    return answered(traced, as_keys(table.keys()), lambda c: c.map(table.copy()), " mapped")


def as_text(traced: Any) -> Any:
    """Record `astype(str)`, which in some versions of pandas spells out a missing value."""
    fills = dict(traced.column.fills)
    if any(isinstance(each, numbers.Real) and each is not NAN for each in fills.values()):
        raise TreeOpError("a number's text depends on its batch: use text as labels")
    if REST in fills:
        return tabulated(traced, lambda column: column.astype(str), "")
    _, texts = _answers(lambda column: column.astype(str), [NAN, None])
    changes = {old: new for old, new in zip([NAN, None], texts, strict=True) if is_text(new)}
    return traced.with_column(relabelled(traced.column, changes))


class TextMethods:
    """This is a column's `.str`."""

    def __init__(self, traced: Any) -> None:
        self._traced = traced

    def __getitem__(self, key: Any) -> Any:
        return tabulated(self._traced, lambda column: column.str[key], " part")

    def __getattr__(self, name: str) -> Any:
        if name in _ACROSS_ROWS:
            raise AttributeError(f"str.{name} may read other rows")

        def method(*operands: Any, **options: Any) -> Any:
            def operation(column: Any) -> Any:
                return getattr(column.str, name)(*operands, **options)

            return tabulated(self._traced, operation, f" {name}")

        return method


def answered(traced: Any, keys: list[Any], operation: Operation, suffix: str) -> Any:
    """Tabulate an operation on a Series, which treats all values but its `keys` alike."""
    import pandas as pd

    if any(is_missing(key) or key is pd.NA for key in keys):
        raise TreeOpError("a missing value is no category, as its type decides: use isna or fillna")
    return _asking(traced, *_probes(traced, keys), operation, suffix)


def tabulated(traced: Any, operation: Operation, suffix: str) -> Any:
    """Tabulate any operation on text. A value that the example does not show is then refused."""
    shown = traced.trace.inputs.shown(traced.column)
    counts = collections.Counter(each for each in shown if not cells.is_missing(each))
    n_lone = sum(count == 1 for count in counts.values())
    if REST not in dict(traced.column.fills) and n_lone > _MOST_LONE_VALUES * len(shown):
        raise TreeOpError(
            f"an operation on text becomes a table of the example's values, but {n_lone:,} of its "
            f"{len(shown):,} rows have a value of their own, so new rows would often be refused: "
            "give more rows, or for free text, compute this column before the Pipeline"
        )
    return _asking(traced, *_shown_probes(traced, []), operation, suffix)


def _asking(
    traced: Any, held: list[Any], asked: list[Any], operation: Operation, suffix: str
) -> Any:
    places, answers = _answers(operation, asked)
    if answers.ndim == 1:
        return _looked_up(traced, held, places, answers, suffix)
    frame = traced.to_frame()[[]]
    for name, each in answers.items():
        frame[name] = _looked_up(traced, held, places, each, suffix)
    return frame


def _answers(operation: Operation, asked: list[Any]) -> tuple[list[int], Any]:
    """Give the places of the values that the operation takes, and its answers for those."""
    import pandas as pd

    places = [n for n, each in enumerate(asked) if each is not REFUSED]
    are_texts = all(isinstance(asked[n], str) or is_missing(asked[n]) for n in places)
    given = pd.Series(asked, dtype=object)[places]
    given = given.astype(pd.Series([""]).dtype) if are_texts else given

    def is_taken(place: int) -> bool:
        try:
            operation(given[[place]])
        except Exception:  # The user's function may raise any.
            return False
        return True

    try:
        return places, operation(given)
    except Exception:
        if not (places := list(filter(is_taken, places))):
            raise
    return places, operation(given[places])


def _looked_up(traced: Any, held: list[Any], places: list[int], answers: Any, suffix: str) -> Any:
    # The parts of a split text are kept as tuples, since labels must be hashable.
    listed = as_keys(tuple(each) if isinstance(each, list) else each for each in answers.tolist())
    values = [NAN if cells.is_missing(each) else each for each in listed]
    codes = {each: n for n, each in enumerate(dict.fromkeys(v for v in values if v is not NAN))}
    are_numbers = all(isinstance(each, numbers.Real) for each in codes)
    if are_numbers and not all(map(is_number, codes)):
        raise TreeOpError("float64 cannot hold the integers that the categories are mapped to")
    table, refused = np.zeros(len(held) + 1), np.ones(len(held) + 1, bool)
    table[places] = values if are_numbers else [codes.get(each, NAN) for each in values]
    refused[places] = False
    given = Columns.of([traced.column._replace(fills=())])
    found = look_up(given, held, table, refused, _refusal(traced.column))
    found = found.named([(0, suffix)], given)
    if not are_numbers:
        return traced.with_column(labelled(found, codes))
    type_of = answers.dtype.name if answers.dtype.kind in "biuf" else "float64"
    return traced.with_column(found.held_as(type_of.lower()).at(0), type_of == "bool")


def _refusal(column: Column) -> str:
    return f"{NO_EXACT_ANSWER} for this text in {place_of(column)}: convert with an example of it"


def _probes(traced: Any, keys: list[Any]) -> tuple[list[Any], list[Any]]:
    """List what a column may hold, and what each stands for, with an unseen value at the end."""
    column, inputs = traced.column, traced.trace.inputs
    fills = dict(column.fills)
    listed = [each for each in fills if each is not REST and not is_missing(each)]
    keys = listed if REST in fills else list(dict.fromkeys([*keys, *listed]))
    unseen: Any = next(n for n in itertools.count(2) if n not in keys and str(n) not in keys)
    if (fills and REST not in fills) or not all(map(is_number, keys)):
        for key in keys:
            if not isinstance(key, str) or re.match(r"\d{4}-\d\d-\d\d", key):
                raise TreeOpError(
                    f"categories must be all text or all numbers, and no dates, unlike {key!r}: "
                    "compare a date with a pandas.Timestamp"
                )
        missing = [NAN, None] if inputs.usual_missing(column, fills) is None else [None, NAN]
        held, unseen = [*inputs.codes(column, keys, closed=False), OTHER_MISSING, NAN], str(unseen)
    else:
        column, missing, held = column._replace(fills=()), [NAN], [*keys, NAN]
        inputs.use_as_numbers([column], traced.trace.owner)
        if traced.is_truth:
            return [0, 1, NAN], [False, True, NAN, NAN]
        if not fills:
            inputs.use_exactly([column])
        require_exact(Columns.of([column]), traced.trace.owner)
    asked = [*(fills.get(each, each) for each in keys), *(fills.get(each, NAN) for each in missing)]
    return held, [*asked, fills.get(REST, unseen)]


def _shown_probes(traced: Any, keys: list[Any]) -> tuple[list[Any], list[Any]]:
    """List the probes for a column's labels, or else for its `keys` and the example's values."""
    fills, inputs = dict(traced.column.fills), traced.trace.inputs
    if REST in fills:
        return _probes(traced, [])
    shown = inputs.shown(traced.column)
    if not isinstance(first_given(shown), str):
        raise (TreeOpError if inputs.example else NoExampleError)(
            "this converts for a column of text, as a table of its values: pass the training rows "
            "as example= (in the command, --example)"
        )
    seen = [each for each in as_keys(shown) if not cells.is_missing(each)]
    held, asked = _probes(traced, [*keys, *seen])
    # What a missing value gives depends on the column's type, so the check must have met one.
    n_refused = 1 if fills or len(seen) < len(shown) else 3
    return held, [*asked[:-n_refused], *[REFUSED] * n_refused]


def either(test: Any, *branches: Any) -> Any:
    """Choose between two texts, each of which is a constant or a column."""
    codes: dict[Any, float] = {}

    def code(label: Any) -> float:
        return NAN if cells.is_missing(label) else codes.setdefault(label, float(len(codes)))

    def coded(branch: Any) -> Any:
        if not hasattr(branch, "column"):
            return code(branch)
        held, asked = _shown_probes(branch, branch.trace.inputs.categories(branch.column))
        if not branch.column.fills:
            asked[-3:-1] = NAN, NAN
        return look_up(Columns.of([branch.column._replace(fills=())]), held, [*map(code, asked)])

    truths = Columns.of([test.column])
    chosen = where(truths > 0, *map(coded, branches)).cast("float64")
    if REFUSED in codes:
        refusal = _refusal(chosen.at(0))
        chosen = chosen + look_up(chosen, [codes[REFUSED]], [0, 0], [True, False], refusal)
    return test.with_column(labelled(chosen.named([("label of ", 0)], truths), codes))


def joined(left: Any, right: Any) -> Any:
    """Record `+` of two texts, of which one may be a constant."""
    if isinstance(right, str):
        return tabulated(left, lambda column: column + right, "")
    if isinstance(left, str):
        return tabulated(right, lambda column: left + column, "")
    columns = [tabulated(each, lambda column: column, "").column for each in (left, right)]
    texts = [[label for _, label in each.fills if isinstance(label, str)] for each in columns]
    if len(texts[0]) * len(texts[1]) > _MOST_PAIRS:
        raise TreeOpError(f"the two columns make over {_MOST_PAIRS:,} texts: join them beforehand")
    given = Columns.of(each._replace(fills=()) for each in columns)
    codes = (given[0].cast("float64") * len(texts[1]) + given[1]).named([(0, " + ", 1)], given)
    return left.with_column(labelled(codes, map("".join, itertools.product(*texts))))


def cut(x: Any, bins: Any, right: bool = True, labels: Any = None, **options: Any) -> Any:
    """Record `pandas.cut`. pandas is asked about each edge, and about a value between each two."""
    import pandas as pd

    if isinstance(bins, pd.IntervalIndex) or not np.ndim(bins) or options.get("retbins"):
        raise TreeOpError("pd.cut converts with a list of edges: a count would read other rows")
    edges = np.unique(as_keys(bins))
    if not all(map(is_number, edges.tolist())):
        raise TreeOpError("pd.cut converts with edges that float64 holds")
    if getattr(bins, "dtype", None) == np.float32:
        raise TreeOpError("pd.cut converts with edges in float64, not in float32")
    given = Columns.of([x.column])
    x.trace.inputs.use_as_numbers(given, x.trace.owner)
    x.trace.inputs.use_exactly(given)
    given = compared(given, [edges], x.trace.owner, x.trace.typing)

    edges = edges.astype(np.float64)
    probes = np.append(np.column_stack([np.nextafter(edges, -np.inf), edges]), [np.inf, NAN])
    answers = pd.cut(probes, bins, right, labels, **options)
    found = answers if labels is False else np.where(answers.codes < 0, NAN, answers.codes)
    values = given.cast("float64")
    passed = [
        apply("row_sum", test.cast("float64"), width=1)
        for test in (values >= edges, values > edges)
    ]
    place = where(np.isnan(values), NAN, passed[0] + passed[1])
    codes = look_up(place, [*range(len(probes) - 1)], found).named([("bin of ", 0)], given)
    if labels is False:
        return x.with_column(codes.held_as("float64").at(0))
    return x.with_column(labelled(codes, as_keys(answers.categories)))
