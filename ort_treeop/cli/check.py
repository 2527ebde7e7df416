"""`ort-treeop check`: hold a runtime to the spec, or validate a model."""

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ort_treeop.cli.options import add_allow_pickle, add_example, check_timeout, load_graph
from ort_treeop.cli.reports import add_json, reporting
from ort_treeop.conformance import report
from ort_treeop.conformance.audit import InvalidModelError, audit_model, without_mended_faults
from ort_treeop.conformance.case import Case, Status, Verdict
from ort_treeop.conformance.cases import named_cases
from ort_treeop.conformance.export import export_cases
from ort_treeop.conformance.faults import SEEN_ON, is_listed_release
from ort_treeop.conformance.runner import Results, run_side_by_side
from ort_treeop.errors import TreeOpError
from ort_treeop.files import atomic_output, protect_inputs
from ort_treeop.tools.provenance import provenance

EXIT_FAILED = 1
CASE_TIME_LIMIT = 3.0
MODEL_TIME_LIMIT = 120.0


@dataclass
class _Outcome:
    passed: bool
    cases: Sequence[Case]
    results: Sequence[Results]
    lines: list[str]
    about_model: dict[str, Any] = field(default_factory=dict)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", type=Path, help="validate this model instead")
    parser.add_argument(
        "--runtime",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="plugin (default), builtin, reference, or the import path of an onnx.backend module; "
        "several are shown side by side",
    )
    parser.add_argument(
        "--only", metavar="TEXT", help="keep the cases whose name or feature contains TEXT"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=f"when a case counts as hung (default: {CASE_TIME_LIMIT:g}; "
        f"for a model, {MODEL_TIME_LIMIT:g})",
    )
    add_json(parser)
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    parser.add_argument(
        "--export",
        type=Path,
        metavar="DIR",
        help="write the cases in ONNX's backend test layout, and run nothing",
    )
    add_example(parser)
    add_allow_pickle(parser)


def run(arguments: argparse.Namespace) -> int:
    _settle(arguments)
    if arguments.export:
        if arguments.model:
            model = load_graph(arguments)
            cases = [audit.case for audit in audit_model(model, arguments.timeout)]
        else:
            cases = named_cases(arguments.only)
        export_cases(cases, arguments.export)
        print(f"Wrote {len(cases)} cases to {arguments.export}")
        return 0
    # Opened first, so that a path that cannot be written is refused before the wait.
    with reporting(arguments.json) as filed, _draft(arguments.junit) as junit_draft:
        outcome = _check_model(arguments) if arguments.model else _check_runtimes(arguments)
        if junit_draft:
            junit_draft.write_text(report.as_junit(outcome.cases, outcome.results) + "\n", "utf-8")
        filed.fields = {"passed": outcome.passed, **provenance(model=arguments.model)}
        filed.fields |= outcome.about_model
        filed.fields["runtimes"] = report.as_json(outcome.cases, outcome.results)
    filed.say("\n".join(outcome.lines))
    return 0 if outcome.passed else EXIT_FAILED


def _draft(path: Path | None) -> contextlib.AbstractContextManager[Path | None]:
    return atomic_output(path) if path else contextlib.nullcontext()


def _settle(arguments: argparse.Namespace) -> None:
    """Fill in the defaults, and refuse options that do not go together."""
    words = arguments.runtime
    if words and not arguments.model and words[-1].endswith(".onnx") and Path(words[-1]).is_file():
        arguments.model = Path(words.pop())  # As in `--runtime builtin model.onnx`.
    if arguments.export and (words or arguments.json or arguments.junit):
        raise TreeOpError("--export runs nothing, so it takes no --runtime, --json or --junit")
    names = (name.strip() for word in words for name in word.split(","))
    arguments.runtime = list(dict.fromkeys(filter(None, names))) or ["plugin"]
    if arguments.model and arguments.only:
        raise TreeOpError("--only chooses among the named cases, so it does not go with a model")
    if arguments.timeout is None:
        arguments.timeout = MODEL_TIME_LIMIT if arguments.model else CASE_TIME_LIMIT
    check_timeout(arguments.timeout)
    if arguments.example and not arguments.model:
        raise TreeOpError("--example is for converting a model, so name one")
    for output in (arguments.json, arguments.junit):
        protect_inputs(output, arguments.example)
    paths = [
        os.path.realpath(path)
        for path in (arguments.model, arguments.json, arguments.junit)
        if path
    ]
    if len(set(paths)) < len(paths):
        raise TreeOpError("the model, --json and --junit must be different files")


def _run(runtimes: Sequence[str], cases: Sequence[Case], time_limit: float) -> list[Results]:
    total = len(runtimes) * len(cases)
    redraw = sys.stderr.isatty()

    def show_progress(done: int) -> None:
        steps = 100 if redraw else 4
        if done * steps // total > (done - 1) * steps // total:
            end = "\r" if redraw and done < total else "\n"
            print(f"Checked {done} of {total}", end=end, file=sys.stderr, flush=True)

    return run_side_by_side(runtimes, cases, time_limit=time_limit, on_progress=show_progress)


def _check_runtimes(arguments: argparse.Namespace) -> _Outcome:
    cases = named_cases(arguments.only)
    results = _run(arguments.runtime, cases, arguments.timeout)
    lines = [line for each in results for line in report.findings(cases, each)]
    lines += [*[""] * bool(lines), *report.table(cases, results), ""]
    for each in results:
        lines.append(f"{each.runtime} ({each.version}): {'FAILED' if each.failed else 'passed'}")
    if any(v.status == Status.DIFFERS for each in results for v in each.verdicts.values()):
        lines.append('"differs" is not a failure: the spec is silent there, and we rule otherwise.')
    return _Outcome(not any(each.failed for each in results), cases, results, lines)


def _check_model(arguments: argparse.Namespace) -> _Outcome:
    model = load_graph(arguments)
    about: dict[str, Any] = {"model": str(arguments.model), "valid": True}
    try:
        audits = without_mended_faults(audit_model(model, arguments.timeout), arguments.timeout)
    except InvalidModelError as error:
        case = Case("loads", "model", model, np.empty(0), [])
        refusal = Results(
            "plugin", "", {case.name: Verdict(Status.REFUSED, "", str(error), is_error=True)}
        )
        line = f"{arguments.model} is not valid: {report.printable(str(error))}"
        return _Outcome(
            False, [case], [refusal], [line], about | {"valid": False, "error": str(error)}
        )

    cases = [audit.case for audit in audits]
    # The builtin always runs, to show its faults. It sets the exit status only if it was asked for.
    results = _run(list(dict.fromkeys([*arguments.runtime, "builtin"])), cases, arguments.timeout)
    lines = [f"{arguments.model} is valid."]
    for audit in audits:
        lines += ["", *report.node_findings(audit, results)]
    if not is_listed_release():
        lines += ["", f"Faults were listed on onnxruntime {SEEN_ON}. Yours may have others too."]
    about["nodes"] = [
        {
            "name": audit.case.name,
            "summary": audit.summary,
            "builtin_faults": [
                {"description": f.description, "case": f.case, "only_rounding": f.only_rounding}
                for f in audit.faults
            ],
        }
        for audit in audits
    ]
    asked_for = results[: len(arguments.runtime)]
    return _Outcome(not any(each.failed for each in asked_for), cases, results, lines, about)
