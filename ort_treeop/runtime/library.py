"""Find the native library and register it with ONNX Runtime."""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import re
import sys
import warnings
from pathlib import Path

import onnxruntime as ort

from ort_treeop.compiled.files import find_built
from ort_treeop.errors import TreeOpError, require

OLDEST_ONNXRUNTIME = (1, 25)

_LIBRARY_NAME = {"win32": "ort_treeop.dll", "darwin": "libort_treeop.dylib"}.get(
    sys.platform, "libort_treeop.so"
)


@functools.cache
def get_library_path() -> str:
    """Return the path of the custom-op library, for any host of ONNX Runtime."""
    return find_built([_LIBRARY_NAME])


@functools.cache
def native_functions() -> ctypes.CDLL:
    """What the library exports besides its operators."""
    library, text, number = ctypes.CDLL(get_library_path()), ctypes.c_char_p, ctypes.c_int
    library.ort_treeop_describe_kernels.argtypes = library.ort_treeop_take_back.argtypes = [text]
    library.ort_treeop_describe_kernels.restype = library.ort_treeop_instruction_sets.restype = text
    array, size = ctypes.c_void_p, ctypes.c_size_t
    library.ort_treeop_lend.argtypes = [text, text, number, number, array, size]
    decimals = library.ort_treeop_read_decimals
    decimals.argtypes = [text, size, ctypes.c_char, size, array, array, array, array, size]
    library.ort_treeop_read_varints.argtypes = [array, size, ctypes.c_uint8, array, array]
    decimals.restype = library.ort_treeop_read_varints.restype = size
    return library


def register(
    options: ort.SessionOptions | None = None, *, extensions: bool = False
) -> ort.SessionOptions:
    """Make sessions created with `options` run tree operators on our kernel.

    Returns `options`, or new ones if none are given. Calling it again on the same options is safe.
    With `extensions`, the operators of onnxruntime-extensions are registered too.
    """
    _check_onnxruntime_version()
    _warn_of_a_replaced_build()
    if options is None:
        options = ort.SessionOptions()
    if extensions:
        register_extensions(options)
    options.register_custom_ops_library(get_library_path())
    return options


def register_extensions(options: ort.SessionOptions) -> None:
    """Add the operators of onnxruntime-extensions."""
    # Unlike ours, that library cannot be registered twice.
    marker = "ort_treeop.registered_extensions"
    with contextlib.suppress(RuntimeError):
        options.get_session_config_entry(marker)
        return
    options.register_custom_ops_library(_extensions_library())
    options.add_session_config_entry(marker, "1")


def _extensions_library() -> str:
    # The import sets this variable, which would give every child process the slow protobuf.
    variable = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
    before = os.environ.get(variable)
    try:
        return str(require("onnxruntime_extensions", extra="extensions").get_library_path())
    finally:
        if before is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = before


def _check_onnxruntime_version() -> None:
    found = tuple(int(part) for part in re.findall(r"\d+", ort.__version__)[:2])
    if found < OLDEST_ONNXRUNTIME:
        oldest = ".".join(map(str, OLDEST_ONNXRUNTIME))
        raise TreeOpError(
            f"ort-treeop needs onnxruntime {oldest} or newer, but {ort.__version__} is installed: "
            f"run pip install --upgrade 'onnxruntime>={oldest}'"
        )


@functools.cache
def _warn_of_a_replaced_build() -> None:
    """All builds install into one folder, so installing us can put the plain one over another."""
    if getattr(ort, "package_name", None) != "onnxruntime":
        return
    for record in Path(ort.__file__).parents[1].glob("onnxruntime_*.dist-info/RECORD"):
        if b"onnxruntime/__init__.py" in record.read_bytes():
            build = importlib.metadata.Distribution.at(record.parent)
            warnings.warn(
                f"onnxruntime was installed over {build.name}, whose providers are now gone. "
                "To get them back, run: pip uninstall onnxruntime && "
                f"pip install --force-reinstall --no-deps {build.name}=={build.version}",
                RuntimeWarning,
                stacklevel=3,
            )
