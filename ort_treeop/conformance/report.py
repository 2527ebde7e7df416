"""Show verdicts as text, JSON and JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from ort_treeop.conformance.audit import NodeAudit
from ort_treeop.conformance.case import Case, Status, Verdict
from ort_treeop.conformance.runner import Results

_LONGEST_TEXT = 200
_JUNIT_TAGS = {
    Status.DIFFERS: "skipped",
    Status.WRONG: "failure",
    Status.REFUSED: "failure",
    Status.CRASHED: "error",
    Status.HUNG: "error",
}


def table(cases: Sequence[Case], results: Sequence[Results]) -> Iterator[str]:
    """A Markdown table, with a row for each feature and a column for each runtime."""
    groups: dict[str, Sequence[Case]] = {**_by_feature(cases), "all": cases}
    rows = [["Feature", "Cases", *(each.runtime for each in results)]]
    for feature, group in groups.items():
        tallies = (_tally(group, each).items() for each in results)
        cells = [", ".join(f"{count} {status}" for status, count in tally) for tally in tallies]
        rows.append([feature, str(len(group)), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        yield "| " + " | ".join(map(str.ljust, row, widths)) + " |"


def findings(cases: Sequence[Case], results: Results) -> Iterator[str]:
    """A line for each case that did not pass. Cases that end alike share a line."""
    for feature, group in _by_feature(cases).items():
        alike: dict[tuple[Status, str], list[str]] = defaultdict(list)
        for case in group:
            verdict = results.verdicts[case.name]
            if verdict.status != Status.PASS:
                alike[verdict.status, explain(verdict)].append(case.name)
        if alike:
            yield f"{results.runtime}: {feature}"
        for (status, explanation), names in alike.items():
            others = f" and {len(names) - 1} more" if len(names) > 1 else ""
            yield f"  {status:<8} {names[0]}{others}: {explanation}"


def node_findings(audit: NodeAudit, results: Sequence[Results]) -> list[str]:
    lines = [audit.summary, f"  On {len(audit.case.X):,} rows around its thresholds:"]
    for each in results:
        verdict = each.verdicts[audit.case.name]
        explanation = "" if verdict.status == Status.PASS else f": {explain(verdict)}"
        lines.append(f"    {each.runtime:<10} {verdict.status}{explanation}")
    for heading, only_rounding in ("Known faults", False), ("Rounding errors", True):
        found = [fault for fault in audit.faults if fault.only_rounding == only_rounding]
        if found or not only_rounding:
            lines.append(f"  {heading} of the builtin that it can meet:{'' if found else ' none'}")
            lines += [f"    - {fault.description}" for fault in found]
    return lines


def explain(verdict: Verdict) -> str:
    got = printable(verdict.got)
    if len(got) > _LONGEST_TEXT:  # Native errors open with file names and end with the cause.
        got = f"{got[:40]} ... {got[40 - _LONGEST_TEXT :]}"
    return got if verdict.is_error else f"expected {printable(verdict.expected)}, got {got}"


def printable(text: str) -> str:
    """Messages quote models, whose control characters suit neither a terminal nor XML."""
    return "".join(character if character.isprintable() else "?" for character in text)


def as_json(cases: Sequence[Case], results: Sequence[Results]) -> list[dict[str, Any]]:
    return [
        {
            "runtime": each.runtime,
            "version": each.version,
            "passed": not each.failed,
            "counts": _tally(cases, each),
            "cases": [
                {"name": case.name, "feature": case.feature, "ruling": case.ruling}
                | asdict(each.verdicts[case.name])
                for case in cases
            ],
        }
        for each in results
    ]


def as_junit(cases: Sequence[Case], results: Sequence[Results]) -> str:
    """A test suite for each runtime. A case that only differs from a ruling is skipped."""
    root = ElementTree.Element("testsuites", name="ort-treeop check")
    for each in results:
        suite = ElementTree.SubElement(root, "testsuite", name=each.runtime, tests=str(len(cases)))
        for case in cases:
            verdict = each.verdicts[case.name]
            group = f"{each.runtime}.{case.feature}"
            test = ElementTree.SubElement(suite, "testcase", classname=group, name=case.name)
            if tag := _JUNIT_TAGS.get(verdict.status):
                note = ElementTree.SubElement(
                    test, tag, type=verdict.status, message=explain(verdict)
                )
                note.text = printable(f"expected {verdict.expected}, got {verdict.got}")
        for total, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
            suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def _by_feature(cases: Sequence[Case]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.feature].append(case)
    return groups


def _tally(cases: Sequence[Case], results: Results) -> dict[Status, int]:
    counts = Counter(results.verdicts[case.name].status for case in cases)
    return {status: counts[status] for status in Status if counts[status]}
