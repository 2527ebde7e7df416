"""`ort-treeop inspect`: summarise a model's trees, or draw one."""

import argparse
import csv
import sys
from collections.abc import Sequence
from pathlib import Path

from ort_treeop.cli.options import add_allow_pickle, add_example, load_graph
from ort_treeop.errors import TreeOpError
from ort_treeop.files import protect_inputs
from ort_treeop.stored.files import with_matrix_input
from ort_treeop.tools.inspect import drawing
from ort_treeop.tools.inspect.operators import PlannedOperator, read_operators
from ort_treeop.tools.inspect.summary import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an ONNX file, or a trainer's file to convert")
    parser.add_argument("--tree", type=int, metavar="K", help="draw this tree, counting from 0")
    parser.add_argument(
        "-o", "--output", type=Path, help=f"the picture: .{', .'.join(drawing.FORMATS)}"
    )
    parser.add_argument("--depth", type=int, help="draw only this many levels of splits")
    parser.add_argument(
        "--feature-names",
        type=_split_names,
        metavar="A,B,...",
        help="names for the columns, as in a CSV header, if the model holds none",
    )
    add_example(parser)
    add_allow_pickle(parser)


def run(arguments: argparse.Namespace) -> int:
    _check_options(arguments)
    model = load_graph(arguments)
    operators = read_operators(with_matrix_input(model), arguments.feature_names)
    if not operators:
        raise TreeOpError(f"{arguments.model} has no tree operator")
    if arguments.tree is None:
        print(summary(operators))
    else:
        _draw(operators, arguments)
    return 0


def _split_names(header: str) -> list[str]:
    fields = csv.reader([header.removeprefix("\ufeff").strip()], skipinitialspace=True)
    try:
        return next(fields)
    except csv.Error as error:
        raise argparse.ArgumentTypeError("give the names on one line") from error


def _check_options(arguments: argparse.Namespace) -> None:
    if arguments.tree is None:
        if arguments.output or arguments.depth is not None:
            raise TreeOpError("-o and --depth are for drawing: name a tree with --tree")
    elif arguments.output is None:
        raise TreeOpError("--tree needs a file to draw to, such as -o tree.svg")
    elif arguments.depth is not None and arguments.depth < 1:
        raise TreeOpError(f"--depth must be 1 or more, not {arguments.depth}")
    else:
        drawing.output_format(arguments.output)
        protect_inputs(arguments.output, arguments.model, arguments.example)


def _draw(operators: Sequence[PlannedOperator], arguments: argparse.Namespace) -> None:
    owner = next((operator for operator in operators if arguments.tree in operator.trees), None)
    if owner is None:
        count = operators[-1].trees.stop
        raise TreeOpError(
            f"there is no tree {arguments.tree}: the model has {count:,}, counted from 0"
        )
    tree = owner.trees.index(arguments.tree)
    cut = drawing.draw_tree(owner.forest, owner.names, tree, arguments.output, arguments.depth)
    if cut and arguments.depth is None:
        note = f"Drew the top {drawing.MOST_SPLITS} splits. Dashed boxes stand for the rest."
        print(note, file=sys.stderr)
