"""ort-treeop convert: write a trained model as ONNX TreeEnsemble v5."""

import argparse
from pathlib import Path

from ort_treeop.converter import convert
from ort_treeop.files import atomic_output, protect_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a model file: XGBoost, LightGBM, CatBoost, TensorFlow's generic tree model, "
        "legacy ONNX, or a pickle",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL.onnx", help="the file to write"
    )
    parser.add_argument(
        "--dtype",
        choices=["float32", "float64"],
        help="the type of the input and the scores (default: the one the trainer compares in)",
    )
    parser.add_argument(
        "--rounds", type=int, metavar="N", help="keep only the first N boosting rounds"
    )
    parser.add_argument(
        "--raw-scores", action="store_true", help="give margins, without the link or labels"
    )
    parser.add_argument(
        "--feature-order",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="A,B,...",
        help="the names of the input's columns, for a generic tree model",
    )
    parser.add_argument(
        "--missing",
        type=float,
        metavar="VALUE",
        help="the value that an XGBoost model takes as missing, which its file does not record",
    )
    parser.add_argument(
        "--allow-pickle",
        action="store_true",
        help="open a pickle or joblib file; that runs code from it, so only for files you trust",
    )


def run(arguments: argparse.Namespace) -> int:
    source, output = arguments.source, arguments.output
    protect_inputs(output, source)
    with atomic_output(output) as draft:
        model = convert(
            source,
            dtype=arguments.dtype,
            rounds=arguments.rounds,
            raw_scores=arguments.raw_scores,
            feature_order=arguments.feature_order,
            missing=arguments.missing,
            allow_pickle=arguments.allow_pickle,
        )
        draft.write_bytes(model.SerializeToString())
    return 0
