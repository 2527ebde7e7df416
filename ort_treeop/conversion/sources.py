"""Tell what a source is, by its type or its content, and hand it to its reader.

A reader is a module of this package with `read(content, options)`, which returns a `TreeModel`
or a finished `onnx.ModelProto`. It is imported only when it is needed.
"""

import contextlib
import importlib
import io
import json
import os
import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError, Message

from ort_treeop.conversion.model import Options, UnknownFormatError
from ort_treeop.conversion.readers.xgboost import old_binary
from ort_treeop.conversion.writer.file import write_model
from ort_treeop.errors import MissingExtraError, TreeOpError

_SUPPORTED = "scikit-learn, XGBoost, LightGBM, CatBoost, TensorFlow's generic tree format or ONNX"
_READER_NAMES = {
    "xgboost": "an XGBoost model",
    "lightgbm": "a LightGBM model",
    "catboost": "a CatBoost model",
    "sklearn": "a scikit-learn model",
    "generic": "a generic tree model",
    "legacy": "an ONNX model",
}
# A pickle of protocol 2 to 5, and joblib's zlib, gzip, bzip2, xz, lzma and lz4 forms.
_PICKLE_START = re.compile(
    rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18"
)
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
_UBJSON_START = re.compile(rb"\{[iUIlL#$]")


class Source(NamedTuple):
    reader: str
    content: Any
    """A fitted model, a parsed document, or a file's text or bytes."""
    path: Path | None = None


def open_source(source: Any, allow_pickle: bool) -> Source:
    """Identify a model object, or read and identify a file."""
    if not isinstance(source, str | os.PathLike):
        return Source(reader_of(source), source)
    if isinstance(source, str) and (source.count("\n") > 1 or len(source) > 4096):
        raise TreeOpError("the string is not a path: save the model's text to a file first")
    path = Path(source)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TreeOpError(f"cannot read {path}: {error.strerror}") from error
    with _naming(path):
        return Source(*_identify(data, path, allow_pickle), path)


def convert_source(source: Source, options: Options) -> onnx.ModelProto:
    with _naming(source.path):
        model = read_source(source, options)
        return model if isinstance(model, onnx.ModelProto) else write_model(model, options)


def read_source(source: Source, options: Options) -> Any:
    """Run the source's reader."""
    if source.reader != "generic":
        options.refuse("feature_order", source=_READER_NAMES[source.reader])
    if source.reader not in ("xgboost", "sklearn"):
        options.refuse("missing", source=_READER_NAMES[source.reader])
    reader = importlib.import_module(
        {
            "legacy": "ort_treeop.conversion.rewrite",
            "generic": "ort_treeop.conversion.readers.tensorflow",
        }.get(source.reader, f"ort_treeop.conversion.readers.{source.reader}")
    )
    try:
        return reader.read(source.content, options)
    except UnknownFormatError as error:
        raise TreeOpError(
            f"this is not a model file from {_SUPPORTED}, or it is cut off or damaged"
        ) from error


def reader_of(model: Any) -> str:
    """The name of the reader for a model object."""
    if isinstance(model, onnx.ModelProto):
        return "legacy"
    if isinstance(model, Message):
        return "generic"
    if isinstance(model, dict):
        return _reader_of_document(model)
    if isinstance(model, type):
        raise TreeOpError(f"{model.__name__} is a class: pass a fitted instance of it")
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    # The boosters' wrappers derive from scikit-learn's classes, so they come first.
    for package in ("xgboost", "lightgbm", "catboost", "sklearn"):
        if package in packages:
            return package
    raise TreeOpError(
        f"cannot convert a {type(model).__name__}: pass a fitted model, or the path of a model "
        f"file, from {_SUPPORTED}"
    )


@contextlib.contextmanager
def _naming(path: Path | None) -> Iterator[None]:
    try:
        yield
    except TreeOpError as error:
        if path is not None:
            error.args = (f"{path}: {error}",)
        raise


def _identify(data: bytes, path: Path, allow_pickle: bool) -> tuple[str, Any]:
    if not data:
        raise TreeOpError("the file is empty")
    if data.startswith(b"CBM1"):
        return "catboost", data
    if _UBJSON_START.match(data) or old_binary.recognises(data):
        return "xgboost", data
    if _PICKLE_START.match(data):
        return _unpickle(data, allow_pickle)

    encoding = json.detect_encoding(data)
    start = data[:4096].decode(encoding, "replace").lstrip()
    if re.match(r"tree\s*[\r\n]", start):
        return "lightgbm", _decode(data, encoding)
    # A binary protobuf message can start with a line feed and a brace too.
    if start.startswith("{") and not re.search(r"[\x00-\x08\x0e-\x1f]", start):
        document = _parse_json(_decode(data, encoding))
        return _reader_of_document(document), document
    if re.match(r'booster\[0\]|0:(\[|leaf=)|\[\s*\{\s*"nodeid"', start):
        raise TreeOpError(
            "this is an XGBoost dump, which leaves out the base score and the objective: "
            "save the model with save_model instead"
        )
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        return _unpickle(data, allow_pickle)
    model = _parse_onnx(data, path)
    return ("generic", data) if model is None else ("legacy", model)


def _decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise TreeOpError(f"the file is not valid text: {error}") from error


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TreeOpError(f"the JSON is cut off or damaged: {error}") from error


def _reader_of_document(document: dict[str, Any]) -> str:
    if "learner" in document or "Model" in document:
        return "xgboost"
    if "tree_info" in document:
        return "lightgbm"
    return "catboost" if "features_info" in document else "generic"


def _parse_onnx(data: bytes, path: Path) -> onnx.ModelProto | None:
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        return None
    if not (model.ir_version and model.HasField("graph") and model.opset_import):
        return None
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise TreeOpError(f"cannot read the model's external data: {error}") from error
    return model


def _unpickle(data: bytes, allow_pickle: bool) -> tuple[str, Any]:
    if not allow_pickle:
        raise TreeOpError(
            "this looks like a pickle or joblib file, and loading one runs code from it: if you "
            "trust it, pass --allow-pickle (in Python, allow_pickle=True)"
        )
    try:
        load = importlib.import_module("joblib").load  # It reads plain pickles too.
    except ModuleNotFoundError:
        load = pickle.load
    try:
        model = load(io.BytesIO(data))
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"the pickle needs {error.name}, which is not installed") from error
    except Exception as error:  # A pickle can raise anything.
        raise TreeOpError(f"cannot load the pickle, which may be cut off: {error!r}") from error
    return reader_of(model), model
