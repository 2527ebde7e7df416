"""Each kind of `CategoryTable` has a codec, which maps categories to codes and back.

A code is what the graph's matrix `X` holds for a category. `Codec` serves a table that lists its
values, and a subclass says how another kind differs. To add a kind, add one to `codec_for`.
"""

import dataclasses
import functools
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from ort_treeop.categories.catboost_hash import catboost_hash
from ort_treeop.categories.intervals import bounds_of
from ort_treeop.categories.java_text import is_double_text
from ort_treeop.categories.times import DAY, TIME_TYPES, microseconds
from ort_treeop.categories.values import CELL_TYPES, as_float, as_text, is_missing, require_cell
from ort_treeop.compiled import binding
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable, xgboost_names

ASK_FOR_EXAMPLE = "pass the training rows as example= (in the command, --example)"
_MOST_CACHED = 2**14
"""Besides the codes of its table's values, a codec remembers so many."""
_NOT_HASHED, _HASH_IS_LOOKED_UP, _HASH_IS_CODE = range(3)
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)


def codec_for(table: CategoryTable) -> "Codec":
    kinds: dict[str, type[Codec]] = {
        "catboost_hash": HashCodec,
        "xgboost_bytes": GarbledCodec,
        "interval": IntervalCodec,
        "text": DocumentCodec,
        **dict.fromkeys(TIME_TYPES, TimeCodec),
    }
    return kinds.get(table.value_type, TextCodec if table.by_text else Codec)(table)


class Codec:
    """The table lists its categories, and the code of each is its position."""

    is_hashed = False
    """Any text or whole number has a code, and a missing value has none unless it is imputed."""
    needs_whole_column = False
    """No value can be encoded until `for_column` has seen them all."""

    def __init__(self, table: CategoryTable, *, tells_none_from_nan: bool = False) -> None:
        self.table, self._tells_none_from_nan = table, tells_none_from_nan
        self.holds_text = table.value_type not in ("integer", "float", "boolean")
        self._positions = {value: float(position) for position, value in enumerate(table.values)}
        self._is_mixed = table.value_type == "string" and set(map(type, table.values)) > {str}
        hashing = _HASH_IS_CODE if table.unseen == "hash" else _HASH_IS_LOOKED_UP
        room, hashing = len(table.values) + _MOST_CACHED, hashing if self.is_hashed else _NOT_HASHED
        self.codes = binding.Codes(self.encode, self._known_codes(), room, hashing)
        """`codes.get(value)` is a quicker `encode(value)`."""

    def encode(self, value: Any) -> float:
        """Return the code of one value, or refuse a value that the trainer would not take."""
        if is_missing(value):
            return self._missing_code(value) if self._tells_none_from_nan else np.nan
        require_cell(value)
        if not self._positions and self.table.unseen == "minus_one":
            return -1
        return self._look_up(self._key(value), value)

    def decode(self, code: float) -> Any:
        """Return the category that a code stands for, or None if the table does not show one."""
        is_listed = 0 <= code < len(self.table.values) and code == int(code)
        return self.table.values[int(code)] if is_listed else None

    @property
    def categories(self) -> Sequence[Any]:
        """List the categories in the order of their codes, as far as the table shows them."""
        return self.table.values

    @property
    def lists_categories(self) -> bool:
        """Say whether `knows` can tell a category of the training data from other text."""
        return bool(self.table.values) or self.table.unseen != "hash"

    @functools.cached_property
    def for_objects(self) -> "Codec":
        """Return the codec for arrays and frames, in which None and NaN may be two categories."""
        table = self.table
        is_same = (table.none_code, table.nan_code, table.pandas_na) == (None, None, "missing")
        return self if is_same else type(self)(table, tells_none_from_nan=True)

    def for_column(self, values: Iterable[Any]) -> "Codec":
        """Return the codec for a column of these values, or refuse them."""
        return self

    def all_categories(self, name: str, seen: Sequence[Any]) -> Sequence[Any]:
        """List every category with the help of an example's values, or refuse the column `name`."""
        return self.categories

    def sample_categories(self, seen: Sequence[Any]) -> Sequence[Any]:
        """List the values that made-up rows should hold, given those of an example."""
        return self.categories

    def sample_codes(self) -> Sequence[float]:
        """List what `X` should hold in made-up rows."""
        return range(len(self.table.values))

    def input_text(self, value: Any) -> str:
        """Write a value as a host passes it to a string input."""
        is_id = self.table.value_type == "integer" and isinstance(value, float)
        return as_text(value) if is_id and value.is_integer() else str(value)

    def spellings(self, category: Any) -> list[str]:
        """List the texts by which a string input takes a category."""
        return [str(category)]

    def knows(self, text: str) -> bool:
        """Say whether `text` is the text of one of the categories."""
        return text in self._by_text

    def written_as(self, text: str) -> Any:
        """Return the category that a text file means by `text`."""
        first, *others = self._by_text.get(text, [text]) if self._is_mixed else [text]
        if others:
            raise TreeOpError(
                f"{text} could be the category {first!r} or {others[0]!r}, which CSV cannot tell "
                "apart: pass JSON Lines"
            )
        return first

    def could_be_code(self, text: str) -> bool:
        """Say whether `text` looks like a code that was passed in place of its category.

        Taken as an unseen category, it would give a plausible but wrong answer.
        """
        return self._has_only_words and _is_numeral(text) and 0 <= float(text) < len(self._by_text)

    def _known_codes(self) -> dict[Any, float]:
        return self._positions | {missing: self.encode(missing) for missing in (None, np.nan)}

    def _key(self, value: Any) -> Any:
        """Convert a value to the table's type. A table of text and numbers keeps them apart."""
        if self._is_mixed:
            return value if isinstance(value, str) else as_float(value)
        if self.holds_text:
            return str(value) if str(value) in self._positions else as_text(value)
        return value if isinstance(value, int | np.integer) else as_float(value)

    def _look_up(self, key: Any, value: Any) -> float:
        if key in self._positions:
            return self._positions[key]
        if not isinstance(value, str | bytes) and self.could_be_code(str(key)):
            raise TreeOpError(
                f"{value!r} is a number, but the model's categories are text, such as "
                f"{self.table.values[0]!r}: a table holds the categories, not their codes"
            )
        if self.table.unseen == "error":
            raise TreeOpError(f"the category {value!r:.80} was not in the training data")
        return np.nan if self.table.unseen == "missing" else -1

    def _missing_code(self, missing: Any) -> float:
        table = self.table
        if table.pandas_na != "missing" and not (
            missing is None or isinstance(missing, CELL_TYPES)
        ):
            if table.pandas_na == "error":
                raise TreeOpError("the model's parts would each read pd.NA in another way: use NaN")
            if table.unseen == "error":
                raise TreeOpError("pd.NA was not in the training data, which had NaN: use NaN")
            return table.unseen_codes[0]
        code = table.none_code if missing is None else table.nan_code
        return np.nan if code is None else code

    @functools.cached_property
    def _by_text(self) -> dict[str, list[Any]]:
        return _grouped(self._positions, str)

    @functools.cached_property
    def _has_only_words(self) -> bool:
        is_words = self.table.value_type == "string" and self.table.arrays_hold != "values"
        return is_words and not any(map(_is_numeral, self._by_text))


class TextCodec(Codec):
    """The trainer looks a cell up by its text, as Spark and PMML do."""

    def encode(self, value: Any) -> float:
        if not self.holds_text and isinstance(value, str):
            if not is_double_text(value):
                return self.table.unseen_codes[0]
            value = float(value)
        return Codec.encode(self, value)

    def _key(self, value: Any) -> Any:
        if self._is_mixed or not self.holds_text or isinstance(value, str | bytes | Decimal):
            return Codec._key(self, value)
        # A CSV reader may have turned a category's text into this boolean or number.
        found = self._by_reading.get(_reading(str(value)), [])
        is_own = found and (isinstance(value, bool | np.bool_) or found[0] == str(value))
        if len(found) == 1 and (is_own or found[0] == str(value).removesuffix(".0")):
            return found[0]
        if found:
            raise TreeOpError(
                f"{value!r} is not text, and may have been {' or '.join(map(repr, found[:2]))}, "
                "which the model compares as text: read the column as text (in pandas, dtype=str)"
            )
        return str(value) if isinstance(value, bool | np.bool_) else as_text(value)

    @functools.cached_property
    def _by_reading(self) -> dict[str | Decimal, list[str]]:
        return _grouped(self._by_text, _reading)


class HashCodec(Codec):
    """CatBoost stores only a hash of each category's text, so no code can be decoded.

    Behind an imputer, the table's `nan_code` is the hash of its text, and `X` holds NaN for it.
    """

    is_hashed = True

    def sample_codes(self) -> Sequence[float]:
        return list(map(int, self.table.values))

    categories = ()

    def encode(self, value: Any) -> float:
        if self.table.nan_code is not None and is_missing(value):
            is_nan = isinstance(value, CELL_TYPES)
            if self._tells_none_from_nan and self.table.none_code is None and not is_nan:
                raise TreeOpError(f"the imputer leaves {value}, which CatBoost refuses: use NaN")
            return np.nan
        key = catboost_hash(value if isinstance(value, bytes) else as_text(value))
        return key if self.table.unseen == "hash" else self._look_up(key, value)

    def decode(self, code: float) -> None:
        return None

    def all_categories(self, name: str, seen: Sequence[Any]) -> Sequence[Any]:
        if not self.lists_categories:
            raise TreeOpError(
                f"CatBoost uses {name!r} only in combinations that do not show its categories, so "
                "no example can be known to hold them all: use inputs='matrix' and Predictor"
            )
        # A category that the example lacks would pass for an unseen one.
        if lacking := self._positions.keys() - {catboost_hash(as_text(value)) for value in seen}:
            if lacking == {self.table.nan_code}:
                raise TreeOpError(
                    f"CatBoost stores only a hash of the text that is imputed in {name!r}: add a "
                    "row with that text to the example"
                )
            raise TreeOpError(
                f"CatBoost stores only hashes of categories, and no example names {len(lacking):,} "
                f"of the {len(self.table.values):,} that it knows of {name!r}: {ASK_FOR_EXAMPLE}"
            )
        return seen or ["?"]

    def sample_categories(self, seen: Sequence[Any]) -> Sequence[Any]:
        # Small numbers are likely categories, but a booster that shares the column would take them
        # for codes.
        name = "{}" if self.table.arrays_hold == "values" else "(unseen {})"
        return seen or list(map(name.format, range(max(len(self.table.values), 2))))

    def input_text(self, value: Any) -> str:
        return as_text(value)

    def knows(self, text: str) -> bool:
        return catboost_hash(text) in self._positions

    def _known_codes(self) -> dict[Any, float]:
        return self._positions  # They are looked up by hash.


class IntervalCodec(Codec):
    """An interval is found by its bounds, so `(0, 1]` and `(0.0, 1.0]` are one category."""

    def encode(self, value: Any) -> float:
        if is_missing(value):
            return Codec.encode(self, value)
        if (bounds := bounds_of(value)) is None:
            raise TreeOpError(
                f"{value!r:.80} is not an interval such as {self.table.values[0]}: cut the column "
                "as it was cut for training"
            )
        return self._look_up(self._by_bounds.get(bounds), value)

    def spellings(self, category: Any) -> list[str]:
        # pandas makes floats of whole bounds as soon as the column has a missing value.
        ends = [
            [str(end), str(float(end)), *([str(int(end))] if end % 1 == 0 else [])]
            if abs(end) <= 2**53
            else [str(end)]
            for end in (bounds_of(category) or ())[:2]
        ]
        return [f"{category[0]}{low}, {high}{category[-1]}" for low in ends[0] for high in ends[1]]

    def knows(self, text: str) -> bool:
        return bounds_of(text) in self._by_bounds

    def sample_categories(self, seen: Sequence[Any]) -> Sequence[Any]:
        pandas = sys.modules.get("pandas")
        return [pandas.Interval(*each) for each in self._by_bounds] if pandas else self.categories

    @functools.cached_property
    def _by_bounds(self) -> dict[Any, Any]:
        by_bounds = {bounds_of(text): text for text in self.table.values}
        if not by_bounds or None in by_bounds:
            raise TreeOpError("the model's table of intervals is damaged")
        return by_bounds


class TimeCodec(Codec):
    """The code of a date or a duration is its count of microseconds."""

    lists_categories = False

    def encode(self, value: Any) -> float:
        return microseconds(value, self.table.value_type)

    def knows(self, text: str) -> bool:
        return text.strip()[:1].isdigit()  # Anything else in a file may mark a missing value.

    def sample_codes(self) -> Sequence[float]:
        random = np.random.default_rng(self.table.column)
        is_date = self.table.value_type == "date"
        days = random.integers(7_000, 26_000, 512) if is_date else random.geometric(0.01, 512) - 9
        seconds = random.integers(0, 86_400, 512) * (random.random(512) < 0.7)
        return (days * DAY + seconds * 10**6).tolist()


class DocumentCodec(Codec):
    """Free text is only checked here. Its terms go to an input of their own."""

    lists_categories = False

    def encode(self, value: Any) -> float:
        if isinstance(value, str) or (is_missing(value) and self.table.nan_code is not None):
            return 0.0
        if is_missing(value):
            raise TreeOpError('the text is missing, which the vectorizer does not take: give ""')
        raise TreeOpError(f"{value!r:.80} is a {type(value).__name__}, and the model takes a str")

    def knows(self, text: str) -> bool:
        return True

    def sample_categories(self, seen: Sequence[Any]) -> Sequence[Any]:
        return seen

    def sample_codes(self) -> Sequence[float]:
        return range(256)

    def _known_codes(self) -> dict[Any, float]:
        return {}


class GarbledCodec(Codec):
    """XGBoost garbles names beyond ASCII, so only the training categories can identify them."""

    needs_whole_column = True
    lists_categories = False

    def decode(self, code: float) -> None:
        return None

    @property
    def categories(self) -> Sequence[Any]:
        return xgboost_names(self.table, ())

    def for_column(self, values: Iterable[Any]) -> Codec:
        names = self.sample_categories(list(values))
        if any("\udc80" <= letter <= "\udcff" for letter in "".join(names)):
            raise TreeOpError(
                "XGBoost stored this column's category names garbled, as they are not ASCII: "
                "give the column a category type with exactly the categories of the training data"
            )
        return codec_for(dataclasses.replace(self.table, values=tuple(names), value_type="string"))

    def sample_categories(self, seen: Sequence[Any]) -> Sequence[Any]:
        given = tuple(dict.fromkeys(value for value in seen if isinstance(value, str)))
        names = xgboost_names(self.table, given)
        return names if names == given else xgboost_names(self.table, sorted(given))


def _grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _reading(text: str) -> str | Decimal:
    """Return what a CSV reader makes of the text, so that `1.0` and `1` compare equal."""
    return Decimal(text) if _NUMERAL.fullmatch(text := text.lower()) else text


def _is_numeral(text: str) -> bool:
    return text.removeprefix("-").removesuffix(".0").isdecimal()
