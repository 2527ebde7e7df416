"""Tell what a source is, by its type or its content, and read it."""

import contextlib
import dataclasses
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
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data

from ort_treeop.conversion.json_arrays import parse_with_arrays
from ort_treeop.conversion.model import Model, Options, UnknownFormatError
from ort_treeop.conversion.registry import (
    LAST_RESORT,
    READERS,
    SUPPORTED,
    Reader,
    read_model,
    reader_of,
)
from ort_treeop.errors import MissingExtraError, TreeOpError
from ort_treeop.forest.nodes import is_tree_node
from ort_treeop.graphs.walking import all_nodes, subgraphs
from ort_treeop.runtime.outline import Outline

# A pickle of protocol 2 to 5, and joblib's zlib, gzip, bzip2, xz, lzma and lz4 forms.
_PICKLE_START = re.compile(
    rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18"
)
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


class Source(NamedTuple):
    reader: Reader | None
    """None for an ONNX model."""
    content: Any
    """A fitted model, a parsed document, a file's text or bytes, or a folder's path."""
    path: Path | None = None
    predictor: Any = None
    """The Predictor that was given or unpickled. `content` is then None."""


def open_source(source: Any, allow_pickle: bool, *, outline: bool = False) -> Source:
    """Identify a model object or a file's bytes, or read and identify a file or folder.

    outline: give an ONNX file as an `Outline`, which takes far less memory.
    """
    if isinstance(source, Source):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return _of_file(bytes(source), None, allow_pickle, outline)
    if not isinstance(source, str | os.PathLike):
        return _of_object(source)
    if isinstance(source, str) and (source.count("\n") > 1 or len(source) > 4096):
        raise TreeOpError("the string is not a path: save the model's text to a file first")
    path = Path(source)
    # MLflow keeps Spark's own folder within its own.
    folder = path / "sparkml" if any(path.glob("MLmodel")) else path
    for reader in READERS:
        if reader.folder_holds and any(folder.glob(reader.folder_holds)):
            return Source(reader, folder, path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TreeOpError(f"cannot read {path}: {error.strerror}") from error
    with naming(path):
        return _of_file(data, path, allow_pickle, outline)._replace(path=path)


def read_source(source: Source, options: Options) -> Model:
    """Read a source that is not an ONNX model. Nothing is checked against the trainer."""
    assert source.reader is not None
    with naming(source.path):
        try:
            model = read_model(source.reader, source.content, options)
        except UnknownFormatError as error:
            raise TreeOpError(
                f"this is not a model file from {SUPPORTED}, or it is cut off or damaged"
            ) from error
    return model if options.dtype is None else dataclasses.replace(model, dtype=options.dtype)


@contextlib.contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Put the file's name in front of a refusal."""
    try:
        yield
    except TreeOpError as error:
        if path is not None:
            error.args = (f"{path}: {error}",)
        raise


def _of_object(model: Any) -> Source:
    # Predictor lies in a layer above, so it is known by name.
    if any(kind.__module__ == "ort_treeop.predictor.predictor" for kind in type(model).__mro__):
        return Source(None, None, predictor=model)
    return Source(None if isinstance(model, onnx.ModelProto) else reader_of(model), model)


def _of_file(data: bytes, path: Path | None, allow_pickle: bool, outline: bool) -> Source:
    if not data:
        raise TreeOpError("the file is empty")
    if data[4:8] == b"ORTM":
        raise TreeOpError(
            "this is ONNX Runtime's .ort format, which only a session can read: pass the .onnx "
            "file that it was made from, or load it with the options of ort_treeop.register()"
        )
    for reader in READERS:
        if reader.magic and re.match(reader.magic, data[:4096]):
            return Source(reader, data)
    if _PICKLE_START.match(data):
        return _unpickle(data, allow_pickle)

    encoding = json.detect_encoding(data)
    start = data[:4096].decode(encoding, "replace").lstrip()
    for reader in READERS:
        if reader.first_words and re.match(reader.first_words, start):
            return Source(reader, data if reader.decodes else _decode(data, encoding))
    # A binary protobuf message can start with a line feed and a brace too.
    if start.startswith("{") and not re.search(r"[\x00-\x08\x0e-\x1f]", start):
        return _of_object(_parse_json(data, encoding))
    if path is not None and path.suffix.lower() in _PICKLE_SUFFIXES:
        return _unpickle(data, allow_pickle)
    model = _parse_onnx(data, path, outline)
    return Source(LAST_RESORT, data) if model is None else Source(None, model)


def _decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise TreeOpError(f"the file is not valid text: {error}") from error


def _parse_json(data: bytes, encoding: str) -> Any:
    if any(reader.array_start and data.startswith(reader.array_start) for reader in READERS):
        with contextlib.suppress(ValueError, RecursionError):  # The plain way says where it fails.
            return parse_with_arrays(data)
    text = _decode(data, encoding)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TreeOpError(f"the JSON is cut off or damaged: {error}") from error


def _parse_onnx(data: bytes, path: Path | None, outline: bool) -> onnx.ModelProto | Outline | None:
    try:
        file = Outline(data, is_tree_node) if outline else onnx.ModelProto.FromString(data)
    except DecodeError:
        return None
    model = file.model if isinstance(file, Outline) else file
    if not (model.ir_version and model.HasField("graph") and model.opset_import):
        return None
    if path is None:
        if any(map(uses_external_data, _tensors(model))):
            raise TreeOpError("the model keeps data in other files: pass its path, not its bytes")
        return file
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise TreeOpError(f"cannot read the model's external data: {error}") from error
    return file


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    nodes = list(all_nodes(model))
    for graph in (model.graph, *subgraphs(nodes)):
        yield from graph.initializer
    for attribute in (each for node in nodes for each in node.attribute):
        yield from (attribute.t, *attribute.tensors)


def _unpickle(data: bytes, allow_pickle: bool) -> Source:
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
    except TreeOpError:
        raise
    except (AttributeError, ImportError) as error:
        raise TreeOpError(
            f"the pickle names code that is not here ({error}): load it where its own classes and "
            "functions are defined, with the versions that saved it, and pass the model itself"
        ) from error
    except Exception as error:  # A pickle can raise anything.
        raise TreeOpError(f"cannot load the pickle, which may be cut off: {error!r}") from error
    return _of_object(model)
