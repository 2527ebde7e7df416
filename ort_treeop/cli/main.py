"""Parse the command line, run a subcommand, and turn refusals into one-line errors."""

import argparse
import importlib
import importlib.metadata
import os
import sys
from collections.abc import Sequence

from ort_treeop.errors import TreeOpError
from ort_treeop.runtime.library import get_library_path

COMMANDS = {
    "compare": "run a model on the plugin and on the builtin operator, and compare",
    "convert": "convert a trained model to ONNX TreeEnsemble v5, exactly",
    "check": "check a runtime against the spec, or validate a model",
    "predict": "score a data file",
    "inspect": "summarise a model, or draw one of its trees",
}
EXIT_REFUSED = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(sys.argv[1:] if argv is None else list(argv))
    except BrokenPipeError:
        # The reader (`| head`) has gone; keep Python's last flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except (TreeOpError, OSError) as error:
        print(f"ort-treeop: error: {error}", file=sys.stderr)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _dispatch(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="ort-treeop", description="Exact and fast tree ensembles for ONNX Runtime."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument(
        "--library-path", action="store_true", help="print the library that other hosts load"
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # Import only the command that runs.
            module = importlib.import_module(f"ort_treeop.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    if arguments.version:
        print(importlib.metadata.version("ort-treeop"))
    elif arguments.library_path:
        print(get_library_path())
    elif arguments.command is None:
        parser.error("name a command: " + ", ".join(COMMANDS))
    else:
        return int(arguments.run(arguments))
    return 0
