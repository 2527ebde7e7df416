"""List the readers, and how to recognize the sources of each. A new source is one more entry."""

import dataclasses
import importlib
import re
from typing import Any, NamedTuple

from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.tree_model import built
from ort_treeop.conversion.user_converters import converter_for
from ort_treeop.errors import TreeOpError, require


class Reader(NamedTuple):
    module: str
    """Its module in `readers`, whose `read(content, options)` gives a `Model` or `TreeModel`."""
    name: str
    options: tuple[str, ...] = ()
    """Which of `_RARE_OPTIONS` it takes."""
    package: str | None = None
    """It reads an object whose class, or a base class, is in this package."""
    magic: bytes | None = None
    """It reads the bytes of a file whose start matches this pattern."""
    first_words: str | None = None
    """It reads the text of a file whose start matches this pattern."""
    decodes: bool = False
    """It is given such a file's bytes, since they may name their own encoding."""
    keys: tuple[str, ...] = ()
    """It reads a JSON document that has one of these keys."""
    array_start: bytes | None = None
    """If a JSON file starts with these bytes, it may be given its lists of numbers as arrays."""
    folder_holds: str | None = None
    """It reads the path of a folder in which this glob finds something."""


# This format has no signature, so it gets any document or file that no other reader claims.
LAST_RESORT = Reader(
    "tensorflow", "TensorFlow's generic tree format", ("feature_order",), "google.protobuf"
)
_SCIKIT_LEARN = Reader("sklearn", "scikit-learn", ("missing",), "sklearn")
# The boosters' wrappers derive from scikit-learn's classes, so they come first.
READERS = (
    Reader(
        "xgboost",
        "XGBoost",
        ("missing",),
        "xgboost",
        # UBJSON; and the old format, which mostly has no mark but two names after its header.
        magic=rb"(?s)\{[iUIlL#$]|binf|.{136}.\0{7}[\w:-]+.\0{7}(gbtree|dart|gblinear)",
        first_words=r'booster\[0\]|0:(\[|leaf=)|\[\s*\{\s*"nodeid"',
        keys=("learner", "Model"),
        array_start=b'{"learner":{',
    ),
    Reader(
        "lightgbm",
        "LightGBM",
        (),
        "lightgbm",
        first_words=r"tree\s*[\r\n]",
        keys=("tree_info", "boosters"),
    ),
    Reader("catboost", "CatBoost", (), "catboost", magic=b"CBM1", keys=("features_info",)),
    _SCIKIT_LEARN,
    Reader("spark", "Spark ML", package="pyspark", folder_holds="metadata/part-*"),
    Reader("pmml", "PMML", first_words=r"<(\?xml|!--|!DOCTYPE|([\w.-]+:)?PMML\b)", decodes=True),
    Reader("multiway", "ort_treeop.multiway", package="ort_treeop.multiway"),
    LAST_RESORT,
)
SUPPORTED = ", ".join(reader.name for reader in READERS) + " or ONNX"
_RARE_OPTIONS = ("feature_order", "missing")


def reader_of(model: Any) -> Reader:
    """Find the reader of a model object, or of a parsed JSON document."""
    if reader := _reader_of_class(type(model)):
        return reader
    if place := _place_of_model(model):
        raise TreeOpError(
            f"this is a {type(model).__name__} that holds a model at {place}: load it in Python, "
            "and pass or save that model alone, or in a Pipeline with the steps that it needs"
        )
    if isinstance(model, dict):
        return next((each for each in READERS if model.keys() & each.keys), LAST_RESORT)
    if isinstance(model, type):
        raise TreeOpError(f"{model.__name__} is a class: pass a fitted instance of it")
    raise TreeOpError(
        f"cannot convert a {type(model).__name__}: pass a fitted model, or the path of a model "
        f"file, from {SUPPORTED}. Give a class of your own a converter with "
        "ort_treeop.register_converter"
    )


def _reader_of_class(kind: type) -> Reader | None:
    if converter_for(kind):
        return _SCIKIT_LEARN
    modules = [f"{base.__module__}." for base in kind.__mro__]
    for reader in READERS:
        if reader.package and any(module.startswith(f"{reader.package}.") for module in modules):
            return reader
    return None


def _place_of_model(bundle: Any, depth: int = 2) -> str | None:
    """Find a model that was saved together with other things, and give its subscript."""
    if not depth or not isinstance(bundle, dict | list | tuple):
        return None
    for key, value in bundle.items() if isinstance(bundle, dict) else enumerate(bundle):
        # A scaler or an encoder beside the model is not what the user wants.
        if hasattr(value, "predict"):
            return f"[{key!r}]"
        if inner := _place_of_model(value, depth - 1):
            return f"[{key!r}]{inner}"
    return None


def read_model(reader: Reader, content: Any, options: Options) -> Model:
    unfit = (name for name in _RARE_OPTIONS if name not in reader.options)
    options.refuse(*unfit, source=f"a model from {reader.name}")
    if reader is _SCIKIT_LEARN:
        _require_scikit_learn()
    module = importlib.import_module(f"ort_treeop.conversion.readers.{reader.module}")
    options = dataclasses.replace(options, read_object=_read_object)
    return built(module.read(content, options), options)


def _read_object(model: Any, options: Options) -> Model:
    return read_model(reader_of(model), model, options)


def _require_scikit_learn() -> None:
    """Refuse an old scikit-learn, beside which its reader cannot even be imported."""
    version = require("sklearn", extra="sklearn").__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (1, 6):
        raise TreeOpError(f"converting needs scikit-learn 1.6 or newer, but {version} is installed")
