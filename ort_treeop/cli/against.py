"""`ort-treeop compare --against` and `--record` set a model beside another, or beside its past."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ort_treeop.cli import options
from ort_treeop.cli.reports import Report
from ort_treeop.conformance.report import printable
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.sources import open_source
from ort_treeop.errors import TreeOpError
from ort_treeop.files import atomic_output
from ort_treeop.tools.compare import answers, recording
from ort_treeop.tools.compare.answers import Answers
from ort_treeop.tools.compare.data import read_plain_rows
from ort_treeop.tools.compare.rows import make_rows
from ort_treeop.tools.compare.sides import Side, other_side, our_side
from ort_treeop.tools.provenance import provenance
from ort_treeop.verify.tables import shown_row

MOST_ROWS_SHOWN = 5
_MOST_VALUES_SHOWN = 40


def compare(arguments: argparse.Namespace, report: Report) -> bool:
    """Return whether no row differs."""
    path = arguments.against
    past = recording.read_recording(path) if path and recording.is_recording(path) else None
    if past and (arguments.data or arguments.rows):
        raise TreeOpError("a recording holds its own rows, so it takes no --data or --rows")
    with atomic_output(arguments.record) if arguments.record else contextlib.nullcontext() as draft:
        sides = open_sides(
            arguments, [arguments.model, path] if path and not past else [arguments.model]
        )
        isa = next((kernel.isa for kernel in sides[0].loaded.sessions.kernels()), None)
        made_with = provenance(isa, model=arguments.model, against=path, data=arguments.data)
        report.fields |= made_with
        _name_sides(sides, past, arguments, report)

        rows = [past.rows] if past else _rows(sides, arguments, report)
        if draft:
            rows[0] = recording.as_recorded(rows[0])
        found = [side.answer(each) for side, each in zip(sides, rows, strict=True)]
        if draft:
            with draft.open("wb") as sink:
                recording.write_recording(recording.Recording(rows[0], found[0], made_with), sink)
    found += [past.answers] if past else []
    _describe_rows(
        found, "recording" if past else "data" if arguments.data else "thresholds", report
    )
    if arguments.record:
        report.line("Recorded", str(arguments.record))
    return not path or _judge(rows[-1], found[0], found[1], arguments.tolerance, report)


def open_sides(arguments: argparse.Namespace, paths: Sequence[Path]) -> list[Side]:
    """Open the model, and any other. The example serves each of them that must be converted."""
    sources = [open_source(path, arguments.allow_pickle) for path in paths]
    converted = [each for each in sources if each.reader is not None] or sources
    sides = []
    for path, source, make in zip(paths, sources, (our_side, other_side), strict=False):
        is_converted = any(source is each for each in converted)
        example = options.read_example(arguments, source, Options()) if is_converted else None
        sides.append(make(path, source, arguments.absent, example))
    return sides


def _name_sides(
    sides: Sequence[Side],
    past: recording.Recording | None,
    arguments: argparse.Namespace,
    report: Report,
) -> None:
    report.line("Model", f"{arguments.model}: {sides[0].answered_by}")
    if arguments.against is None:
        return
    answered_by = sides[-1].answered_by
    if past:
        text = "recorded on {date} with ort-treeop {ort_treeop} and onnxruntime {onnxruntime}"
        answered_by = printable(f"{text} ({{instruction_set}})".format_map(past.made_with))
        report.fields["recorded_with"] = past.made_with
    report.line("Against", f"{arguments.against}: {answered_by}")
    report.fields |= {"against": answered_by, "trainer_answered": bool(sides[-1].trainer)}


def _rows(sides: Sequence[Side], arguments: argparse.Namespace, report: Report) -> list[Any]:
    """Give each side the same rows, in the form that it takes."""
    data = arguments.data
    if data is None:
        made = make_rows(sides, arguments.rows)
        report.fields["left_out"] = made.left_out
        return [side.rows_from(made.leader, made.rows) for side in sides]
    if data.suffix.lower() == ".npz" or (data.suffix.lower() == ".npy" and not arguments.drop):
        return [read_plain_rows(data)] * len(sides)
    named = [side for side in sides if side.loaded.features.names is not None]
    reading = options.read_options(arguments)
    # A side without names gets the columns that the other side finds by name.
    own = {id(side): options.read_table(data, side.loaded, reading) for side in named or sides}
    if not all(map(_count, own.values())):
        raise TreeOpError(f"{data} holds no rows")
    readers = [side if id(side) in own else named[0] for side in sides]
    return [s.rows_from(reader, own[id(reader)]) for s, reader in zip(sides, readers, strict=True)]


def _count(rows: Any) -> int:
    return len(rows) if isinstance(rows, np.ndarray) else int(rows.n_rows)


def _describe_rows(found: Sequence[Answers], origin: str, report: Report) -> None:
    count = len(next(iter(found[0].parts.values())))
    whose = "both models'" if len(found) > 1 else "the model's"
    words = {
        "recording": "from the recording",
        "data": f"from {report.fields['files'].get('data', {}).get('path')}",
        "thresholds": f"made around {whose} thresholds",
    }
    report.fields |= {"rows": count, "rows_from": origin}
    report.line("Rows", f"{count:,} {words[origin]}")
    for path, kinds in report.fields.get("left_out", {}).items():
        listed = ", ".join(f"{number:,} with {kind}" for kind, number in kinds.items())
        report.line("Left out", f"{listed}, as {path} refuses such rows")


def _judge(rows: Any, ours: Answers, theirs: Answers, tolerance: float, report: Report) -> bool:
    pairs = answers.paired(ours, theirs)
    differences = answers.differences(pairs, tolerance)
    worst = answers.worst_first(pairs, differences)
    report.tally(differences, tolerance)
    if alone := sorted(ours.parts.keys() ^ theirs.parts.keys()):
        report.line("Not compared", f"{', '.join(alone)}, which only one side gives")
    report.fields |= {"not_compared": alone, "worst_rows": []}
    if len(worst):
        report.say("\nThe rows that differ most, counted from 0:")
    for row in worst[:MOST_ROWS_SHOWN].tolist():
        cells = shown_row(rows, row)
        shown = {part: [side[row] for side in pair] for part, pair in pairs.items()}
        entry = {p: {"model": a.tolist(), "against": b.tolist()} for p, (a, b) in shown.items()}
        report.fields["worst_rows"].append({"row": row, "values": cells, **entry})
        report.say(printable(f"Row {row}: {cells}"))
        for part, (one, other) in shown.items():
            if differences[part].rows[row]:
                report.say(printable(f"  {part}: {_values(one)} against {_values(other)}"))
    return not len(worst)


def _values(values: np.ndarray) -> str:
    shown = values[:_MOST_VALUES_SHOWN].tolist()
    texts = [f"{each:.9g}" if isinstance(each, float) else str(each) for each in shown]
    return ", ".join(texts + ["..."] * (len(values) > len(shown)))
