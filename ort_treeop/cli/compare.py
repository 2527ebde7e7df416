"""`ort-treeop compare`: the plugin and the builtin operator, or two models, on the same rows."""

import argparse
import functools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx

from ort_treeop.cli import against, options
from ort_treeop.cli.reports import Report, add_json, reporting
from ort_treeop.columns.terms import is_terms_input
from ort_treeop.conversion.rewrite import with_repair
from ort_treeop.errors import TreeOpError
from ort_treeop.files import protect_inputs
from ort_treeop.forest.nodes import tree_nodes
from ort_treeop.graphs.walking import drop_outputs, graph_inputs
from ort_treeop.metadata import read_metadata
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.serving.makers.converted_file import explaining_outputs
from ort_treeop.serving.signature import widest_row
from ort_treeop.stored.files import open_file, with_matrix_input
from ort_treeop.tools.compare.data import read_feeds
from ort_treeop.tools.compare.rows import DEFAULT_ROWS, make_rows
from ort_treeop.tools.compare.trial import TIME_LIMIT, Failure, Trial, fixed_batch, run_trial
from ort_treeop.tools.provenance import provenance
from ort_treeop.verify.probes.difference import DEFAULT_TOLERANCE, Difference, compare_output
from ort_treeop.verify.probes.flat_inputs import Feeds
from ort_treeop.verify.probes.rows import Probes

DEFAULT_BYTES = 2**27
"""Fewer rows are made by default, if they or a value of the graph would take more than this."""
EXIT_DIFFERENT = 1
MOST_VALUES_SHOWN = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an ONNX file, or a trainer's file to convert")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="OTHER",
        help="compare with a trainer's model, another ONNX file or a recording, "
        "and not with the builtin operator",
    )
    parser.add_argument(
        "--record",
        type=Path,
        metavar="FILE",
        help="keep the rows and the model's answers in a .npz file, for a later --against",
    )
    add_json(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--data",
        type=Path,
        help="rows in any file that predict reads, or a .npz with an array for each input",
    )
    source.add_argument(
        "--rows",
        type=int,
        help="how many rows to make around the model's thresholds "
        f"(default: {DEFAULT_ROWS}, or fewer for a very wide model)",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=DEFAULT_TOLERANCE,
        help="the relative gap that still counts as rounding (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=TIME_LIMIT,
        metavar="SECONDS",
        help="how long each side may take to load, and again to run (default: %(default)g)",
    )
    parser.add_argument(
        "--extensions", action="store_true", help="load onnxruntime-extensions on both sides"
    )
    options.add_example(parser)
    options.add_absent(parser)
    options.add_allow_pickle(parser)
    options.add_table_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.rows is not None and arguments.rows < 1:
        raise TreeOpError(f"--rows must be 1 or more, not {arguments.rows}")
    if not 0 <= arguments.tolerance < np.inf:
        raise TreeOpError(f"--tolerance must be a number from 0, not {arguments.tolerance}")
    options.check_timeout(arguments.timeout)
    for output in (arguments.json, arguments.record):
        protect_inputs(
            output, arguments.model, arguments.against, arguments.data, arguments.example
        )
    if (
        arguments.json
        and arguments.record
        and arguments.json.resolve() == arguments.record.resolve()
    ):
        raise TreeOpError("--json and --record must be different files")
    compare = against.compare if arguments.against or arguments.record else _compare_with_builtin
    with reporting(arguments.json) as report:
        passed = compare(arguments, report)
        report.fields = {"passed": passed} | report.fields
    return 0 if passed else EXIT_DIFFERENT


def _compare_with_builtin(arguments: argparse.Namespace, report: Report) -> bool:
    """Return whether no row differs."""
    model = options.load_graph(arguments)
    if not tree_nodes(model) or not graph_inputs(model.graph):
        raise TreeOpError(f"{arguments.model} has no tree operator that takes rows")
    if not (arguments.data and arguments.data.suffix.lower() == ".npz"):
        model = with_matrix_input(model)
    drop_outputs(model.graph, explaining_outputs(model))  # The builtin has no such operators.
    probes = Probes(model)
    feeds = _feeds(model, probes, arguments)
    count = len(next(iter(feeds.values())))

    trial = functools.partial(
        run_trial, model, feeds, extensions=arguments.extensions, time_limit=arguments.timeout
    )
    plugin = trial(plugin=True)
    if isinstance(plugin, Failure):
        made_up = plugin.stage == "run" and not arguments.data
        hint = " (if made-up rows do not suit the model, pass real ones with --data)" * made_up
        reason = with_repair(model, plugin.reason) if plugin.stage == "load" else plugin.reason
        raise TreeOpError(f"the plugin cannot {plugin.stage} this model: {reason}{hint}")
    ran = [kernel for kernel in plugin.kernels if kernel.calls]
    if not ran:
        raise TreeOpError("no tree operator ran on these rows, so there is nothing to compare")

    operators = ", ".join(dict.fromkeys(kernel.operator for kernel in ran))
    trees = sum(kernel.trees for kernel in ran)
    origin = f"from {arguments.data}" if arguments.data else "made around the model's thresholds"
    report.fields |= provenance(ran[0].isa, model=arguments.model, data=arguments.data)
    report.fields |= {"against": "the builtin operator", "rows": count}
    report.fields["rows_from"] = "data" if arguments.data else "thresholds"
    report.line("Model", f"{arguments.model}: {operators}, {trees:,} tree{'s' * (trees != 1)}")
    report.line(
        "Rows", f"{count:,} {origin}; {fixed_batch(model) or count:,} a call, on one thread"
    )
    report.line("Leaves reached", _share(probes.trees.leaves_reached(feeds)))
    report.line("Plugin", f"{_pace(plugin, count)} ({ran[0].isa})")

    builtin = trial(plugin=False)
    if isinstance(builtin, Failure):
        report.line("Builtin", f"cannot {builtin.stage} this model: {builtin.reason}")
        report.fields["error"] = f"the builtin cannot {builtin.stage} this model: {builtin.reason}"
        return False
    report.fields["seconds"] = {"plugin": plugin.seconds, "builtin": builtin.seconds}
    report.line("Builtin", _pace(builtin, count))
    report.line("Speed-up", f"{builtin.seconds / plugin.seconds:.1f}x{_zipmap_note(model)}")

    differences = {
        name: compare_output(values, builtin.outputs[name], count, arguments.tolerance)
        for name, values in plugin.outputs.items()
    }
    differing = np.flatnonzero(np.any([each.rows for each in differences.values()], axis=0))
    report.tally(differences, arguments.tolerance)
    if len(differing):
        report.say("\n".join(_example(differing[0], feeds, plugin, builtin, differences)))
    return not len(differing)


def _feeds(model: onnx.ModelProto, probes: Probes, arguments: argparse.Namespace) -> Feeds:
    if arguments.data and _holds_feeds(model, arguments):
        return read_feeds(arguments.data, model)
    has_text = any(map(is_terms_input, model.graph.input))
    if arguments.data or has_text:
        # Only Predictor counts a text's terms.
        side = against.open_sides(arguments, [arguments.model])[0] if has_text else None
        loaded = side.loaded if side else LoadedModel(open_file(model, arguments.absent), 1)
        if side and not arguments.data:
            rows = make_rows([side], arguments.rows).rows
        else:
            rows = options.read_table(arguments.data, loaded, options.read_options(arguments))
        parts = list(loaded.feeds(rows))
        feeds = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not len(next(iter(feeds.values()))):
            raise TreeOpError(f"{arguments.data} holds no rows")
        return {name: np.ascontiguousarray(rows) for name, rows in feeds.items()}
    row_bytes = max(widest_row(model), probes.cells.width * probes.cells.dtype.itemsize)
    count = arguments.rows or max(1, min(DEFAULT_ROWS, DEFAULT_BYTES // row_bytes))
    return probes.feeds(count + -count % (fixed_batch(model) or 1))


def _holds_feeds(model: onnx.ModelProto, arguments: argparse.Namespace) -> bool:
    """Whether the data goes to the graph as it is, and not by way of `predict`'s readers."""
    suffix, metadata = arguments.data.suffix.lower(), read_metadata(model)
    if arguments.drop or suffix != ".npy":
        return suffix == ".npz" and not arguments.drop
    has_categories = bool(metadata and metadata.categories)
    return len(graph_inputs(model.graph)) == 1 and not has_categories


def _share(leaves: tuple[int, int] | None) -> str:
    if leaves is None:
        return "not known, as the graph does not show what its trees read"
    reached, total = leaves
    return f"{reached:,} of {total:,} ({100 * reached // total if total else 100}%)"


def _pace(trial: Trial, count: int) -> str:
    return f"{trial.seconds / count * 1e6:,.3f} us per row"


def _zipmap_note(model: onnx.ModelProto) -> str:
    if all(node.op_type != "ZipMap" for node in model.graph.node):
        return ""
    return " (both times include a slow ZipMap, which ort-treeop convert --no-zipmap removes)"


def _example(
    row: int, feeds: Feeds, plugin: Trial, builtin: Trial, differences: Mapping[str, Difference]
) -> Iterator[str]:
    yield f"\nRow {row} is the first that differs:"
    for name, rows in feeds.items():
        yield f"  {name}: {_values(rows[row])}"
    for name, difference in differences.items():
        if difference.rows[row]:
            for side, trial in (("plugin", plugin), ("builtin", builtin)):
                output = trial.outputs[name]
                by_row = len(output) == len(difference.rows)
                yield f"  {name}, {side}: {_values(output[row] if by_row else output)}"


def _values(values: np.ndarray) -> str:
    return np.array2string(
        np.ravel(values),
        max_line_width=sys.maxsize,
        threshold=MOST_VALUES_SHOWN,
        separator=", ",
        formatter={"all": str},
    )
