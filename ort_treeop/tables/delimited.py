"""Read CSV and TSV files."""

import contextlib
import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.columns import CellError, Column, placing
from ort_treeop.predictor.inputs.features import Features
from ort_treeop.tables.batches import Batch, ReadOptions, Selection, select_columns
from ort_treeop.tables.cells import CellReader
from ort_treeop.tables.header import HEAD_LINES, TextLayout, find_layout
from ort_treeop.tables.text import BLOCK_CHARACTERS, LONGEST_LINE, TextFile, open_text

HEAD_CHARACTERS = 2**16
# Each column costs a fixed time in each block, so a wider table takes longer blocks.
_CHARACTERS_A_COLUMN, _LONGEST_BLOCK = 2**13, 2**25


class _Block(NamedTuple):
    cells: dict[int, pa.Array]
    """The strings of each column that is read, by its position."""
    lines: Sequence[int]


def read_delimited(path: Path, features: Features, options: ReadOptions) -> Iterator[Batch]:
    csv.field_size_limit(LONGEST_LINE)
    with open_text(path, options.encoding) as file:
        head = file.lines(HEAD_CHARACTERS)
        if len(head) < HEAD_LINES:
            head += file.lines(BLOCK_CHARACTERS)
        layout = find_layout(head[:HEAD_LINES], features, options)
        names = layout.names
        chosen = select_columns(names, features, options, named=layout.has_header)
        reader = CellReader(options)
        for block in _Splitter(layout, chosen, options).blocks(head[layout.lines_above :], file):
            try:
                columns = _typed_columns(block, chosen, features, reader)
            except CellError as error:
                raise TreeOpError(error.at("line", block.lines)) from error
            kept = {names[position]: block.cells[position] for position in chosen.kept}
            yield Batch(chosen.table(columns, features), kept, block.lines, file.progress())


def _typed_columns(
    block: _Block, chosen: Selection, features: Features, reader: CellReader
) -> dict[int, Column]:
    recoders = chosen.recoders(features)
    dtypes = features.dtypes(len(chosen.features))
    plain = [n for n in chosen.features if n not in recoders and dtypes[n].kind == "f"]
    positions = [chosen.features[feature] for feature in plain]
    try:
        numbers = reader.many_numbers([block.cells[position] for position in positions])
    except CellError as error:
        name = chosen.names[positions[int(error.column or 0)]]
        raise CellError(error.row, error.reason, name) from None
    columns = dict(zip(plain, map(Column, numbers), strict=True))
    for feature in sorted(chosen.features.keys() - columns.keys()):
        position = chosen.features[feature]
        cells, dtype, recoder = block.cells[position], dtypes[feature], recoders.get(feature)
        with placing(chosen.names[position]):
            if dtype.kind == "O" or (recoder and recoder.holds_text):
                column = reader.categories(cells, recoder)
            else:
                column = reader.exact_numbers(cells)
        columns[feature] = column._replace(categorical=recoder is not None)
    return columns


class _Splitter:
    """Cuts lines into cells: with pyarrow where each line is one full row, else with `csv`.

    pyarrow is several times faster, but counts no lines, and lets a stray quote swallow rows.
    """

    def __init__(self, layout: TextLayout, chosen: Selection, options: ReadOptions) -> None:
        self._layout = layout
        self._wanted = chosen.wanted
        # A row whose id or target is empty too is a spreadsheet's blank row.
        has_other_columns = len(layout.names) > len(chosen.features)
        self._empty_rows = options.empty_rows or ("skip" if has_other_columns else None)
        self._lines_read = layout.lines_above
        self._width: int | None = None

    def blocks(self, head: list[str], file: TextFile) -> Iterator[_Block]:
        """There is at least one block."""
        size = min(len(self._layout.names) * _CHARACTERS_A_COLUMN, _LONGEST_BLOCK)
        size = max(size, BLOCK_CHARACTERS)
        lines = head + file.lines(size)
        while True:
            yield self._split_regular(lines) or self._split_any(lines, file)
            if not (lines := file.lines(size)):
                return

    def _split_regular(self, lines: list[str]) -> _Block | None:
        delimiter, width = self._layout.delimiter, len(self._layout.names)
        if self._layout.padded or self._width not in (None, width) or not delimiter.isascii():
            return None
        text = "".join(lines)
        if not _is_regular(text, delimiter):
            return None
        names = list(map(str, range(width)))
        wanted = [names[position] for position in self._wanted]
        data = text.encode()
        with contextlib.suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                ),
            )
            if table.num_rows == len(lines):
                first = self._lines_read + 1
                self._lines_read, self._width = self._lines_read + len(lines), width
                arrays = table.combine_chunks().to_batches()[0].columns
                cells = dict(zip(self._wanted, arrays, strict=True))
                return _Block(cells, range(first, first + len(lines)))
        return None

    def _split_any(self, lines: list[str], file: TextFile) -> _Block:
        parser = csv.reader(
            itertools.chain(
                lines, file.single_lines()
            ),  # A quoted cell may run past the block's end.
            delimiter=self._layout.delimiter,
            skipinitialspace=self._layout.padded,
            strict=True,
        )
        rows, numbers = [], []
        while parser.line_num < len(lines):
            number = self._lines_read + parser.line_num + 1
            try:
                row = next(parser)
            except csv.Error as error:
                raise TreeOpError(
                    f"line {number}: a quote is not closed where its cell ends ({error})"
                ) from error
            if "".join(row).strip():
                self._check_width(row, number)
            elif self._is_row_of_missing_values(row, number):
                row = [""] * len(self._layout.names)
            else:
                continue
            rows.append(row)
            numbers.append(number)
        self._lines_read += parser.line_num
        cells = {p: pa.array([row[p] for row in rows], pa.string()) for p in self._wanted}
        return _Block(cells, numbers)

    def _check_width(self, row: list[str], number: int) -> None:
        """Rows may end in empty cells, but all alike: else a cell may have been cut in two."""
        if self._layout.delimiter == " " and not row[-1]:
            row.pop()
        named = len(self._layout.names)
        ends_empty = len(row) >= named and not "".join(row[named:]).strip()
        if self._width is None and ends_empty:
            self._width = len(row)
        if len(row) == self._width and ends_empty:
            return
        expected = named if len(row) == self._width else self._width or named
        advice = ""
        if len(row) > expected and self._layout.delimiter == ",":
            advice = (
                ": a cell with a comma needs quotes, and decimal commas need another delimiter "
                "and --decimal ','"
            )
        raise TreeOpError(f"line {number} has {len(row)} cells instead of {expected}{advice}")

    def _is_row_of_missing_values(self, row: list[str], number: int) -> bool:
        if max(1, len(row)) < len(self._layout.names) or self._layout.delimiter == " ":
            return False
        if self._empty_rows is None:
            raise TreeOpError(
                f"line {number} has only empty cells, so it is a blank row or a row of missing "
                "values: pass --empty-rows skip or --empty-rows score"
            )
        return self._empty_rows == "score"


def _is_regular(text: str, delimiter: str) -> bool:
    """Whether no line is empty of values, and each quoted cell is whole and on one line."""
    mark = f"\\x{ord(delimiter):02x}"
    block = pa.array([text.removesuffix("\n")], pa.large_string())
    if pc.match_substring_regex(block, rf'(?m)^[\s\pZ"{mark}]*$')[0].as_py():
        return False
    cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'
    whole = rf"\A{cell}(?:[\n{mark}]{cell})*\z"
    return '"' not in text or bool(pc.match_substring_regex(block, whole)[0].as_py())
