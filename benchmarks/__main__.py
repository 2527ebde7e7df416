"""Measure the plugin beside the builtin and its peers, and update docs/performance.md."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from tqdm import tqdm

from benchmarks import page
from benchmarks.chart import Sweep, draw_chart
from benchmarks.contest import Contest
from benchmarks.peers import PEERS
from benchmarks.sections import SECTIONS, SWEPT_WORKLOADS, Row, sweep
from benchmarks.workloads import WORKLOADS, PublicDataMissingError
from ort_treeop.errors import TreeOpError

CHART_NAME = "performance.svg"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for option, names, count in (
        ("workloads", WORKLOADS, "+"),
        ("sections", SECTIONS, "+"),
        ("peers", PEERS, "*"),
    ):
        parser.add_argument(
            f"--{option}",
            nargs=count,
            choices=names,
            default=list(names),
            metavar="NAME",
            help=f"any of {', '.join(names)} (default: all)",
        )
    parser.add_argument(
        "--page",
        type=Path,
        help="the page whose marked blocks to replace; the chart goes beside it (default: "
        "docs/performance.md if all workloads and peers run, else the tables are only printed)",
    )
    arguments = parser.parse_args()
    complete = set(arguments.workloads) == set(WORKLOADS) and set(arguments.peers) == set(PEERS)
    if arguments.page is None and complete:
        arguments.page = page.PAGE
    return arguments


def measure(arguments: argparse.Namespace) -> tuple[dict[str, list[Row]], dict[str, Sweep]]:
    """Go workload by workload, so that only one model's sessions are in memory."""
    plan = {
        name: [
            title
            for title, section in SECTIONS.items()
            if title in arguments.sections and workload in section.workloads
        ]
        for name, workload in WORKLOADS.items()
        if name in arguments.workloads
    }
    for name in tqdm(list(plan), desc="Training what is not cached", unit="model", leave=False):
        try:
            WORKLOADS[name].onnx_path()
        except PublicDataMissingError as error:
            tqdm.write(f"Leaving out {name}: {error}", file=sys.stderr)
            del plan[name]

    tables: dict[str, list[Row]] = defaultdict(list)
    sweeps: dict[str, Sweep] = {}
    with tqdm(total=sum(map(len, plan.values())), unit="row") as progress:
        for name, titles in plan.items():
            contest = Contest(WORKLOADS[name], [PEERS[peer] for peer in arguments.peers])
            for title in titles:
                progress.set_description(f"{name}: {title}")
                tables[title].append(
                    {"Model": contest.workload.description} | SECTIONS[title].measure(contest)
                )
                progress.update()
            if "batches" in titles and contest.workload in SWEPT_WORKLOADS:
                sweeps[contest.workload.description] = sweep(contest)
    return tables, sweeps


def main() -> None:
    arguments = parse_arguments()
    if arguments.page:  # Learn of a missing marker now, not after the run.
        names = ["machine", *arguments.sections]
        page.replace_blocks(arguments.page.read_text("utf-8"), dict.fromkeys(names, ""))
    tables, sweeps = measure(arguments)
    blocks = {"machine": page.describe_machine()}
    blocks |= {title: page.markdown_table(tables[title]) for title in SECTIONS if title in tables}
    for title, block in blocks.items():
        print(f"\n## {title}\n\n{block}")
    if arguments.page:
        page.update_page(arguments.page, blocks)
        if sweeps:
            draw_chart(sweeps, arguments.page.with_name(CHART_NAME))
        print(f"\nUpdated {arguments.page}")


if __name__ == "__main__":
    try:
        main()
    except (TreeOpError, OSError) as error:
        sys.exit(f"benchmarks: error: {error}")
