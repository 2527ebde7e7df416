"""Read JSON Lines: an object for each row."""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.casts import map_cells
from ort_treeop.predictor.inputs.columns import CellError, Column, as_objects, placing
from ort_treeop.predictor.inputs.features import Features
from ort_treeop.predictor.inputs.names import Spelling
from ort_treeop.tables.batches import (
    BATCH_CELLS,
    Batch,
    ReadOptions,
    Selection,
    check_width,
    select_columns,
)
from ort_treeop.tables.spellings import Speller
from ort_treeop.tables.text import open_text

Record = dict[str, Any]


def read_json_lines(path: Path, features: Features, options: ReadOptions) -> Iterator[Batch]:
    """Some writers leave out a null, so the columns are the keys of all of the first block."""
    chosen: Selection | None = None
    with open_text(path, options.encoding) as file:
        for first_line, lines in file.blocks():
            numbers = [n for n, line in enumerate(lines, first_line) if not line.isspace()]
            records = [_parse(lines[number - first_line], number) for number in numbers]
            if not records:
                continue
            if chosen is None:
                chosen = select_columns(_names(records, features.spelling), features, options)
                spellers = {
                    feature: Speller(recoder, options.lookalikes)
                    for feature, recoder in chosen.recoders(features).items()
                    if recoder.holds_text and feature in chosen.features
                }
            step = max(1, BATCH_CELLS // len(chosen.wanted))
            for start in range(0, len(records), step):
                part, places = records[start : start + step], numbers[start : start + step]
                try:
                    batch = _batch(part, chosen, features, spellers)
                except CellError as error:
                    raise TreeOpError(error.at("line", places)) from None
                yield batch._replace(places=places, progress=file.progress())
    if chosen is None:
        raise TreeOpError("the file has no rows")


def _parse(line: str, number: int) -> Record:
    remedy = "JSON Lines has one object on each line, as from to_json(orient='records', lines=True)"
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "it is too large"
        raise TreeOpError(f"line {number} is not JSON ({cause}): {remedy}") from None
    if not isinstance(record, dict):
        raise TreeOpError(f"line {number} is no object: {remedy}")
    return record


def _names(records: Sequence[Record], spelling: Spelling) -> list[str]:
    """Keys that differ only in spelling are one column, unless a record has both."""
    names: dict[str, None] = {}
    spellings: set[str] = set()
    for keys in dict.fromkeys(map(tuple, records)):
        for key in keys:
            if key not in names:
                own = spelling(key)
                if own not in spellings or sum(spelling(each) == own for each in keys) > 1:
                    names[key] = None
                spellings.add(own)
        check_width(len(names))
    return list(names)


def _batch(
    records: list[Record], chosen: Selection, features: Features, spellers: dict[int, Speller]
) -> Batch:
    spelling, known = functools.cache(features.spelling), set(chosen.names)
    if not all(map(known.issuperset, records)):
        usual = {spelling(name): name for name in chosen.names}
        records = [
            {usual.get(spelling(k), k): v for k, v in record.items() if k not in known} | record
            for record in records
        ]
    cells = {p: [record.get(chosen.names[p]) for record in records] for p in chosen.wanted}
    columns = {}
    for feature, position in chosen.features.items():
        values = as_objects(cells[position])
        if feature in spellers:
            with placing(chosen.names[position]):
                values = map_cells(Column(values), _remembering(spellers[feature]), object)
        columns[feature] = Column(values, categorical=position in chosen.categories)
    kept = {chosen.names[p]: pa.array(map(_as_text, cells[p]), pa.string()) for p in chosen.kept}
    return Batch(chosen.table(columns, features), kept, (), None, "line")


def _remembering(speller: Speller) -> Callable[[Any], Any]:
    """JSON has types and nulls of its own, so only the spelling of its text is in doubt."""
    spelled = functools.cache(speller.of_string)
    return lambda cell: spelled(cell) if isinstance(cell, str) else cell


def _as_text(value: Any) -> str | None:
    """A key may hold another type in each row, and a column of the output cannot."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return None if value is None else json.dumps(value)
