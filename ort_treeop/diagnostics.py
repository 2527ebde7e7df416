"""Ask the native kernels of a session what they planned and what they ran."""

import ctypes
import functools
import json
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import onnx
import onnxruntime as ort

from ort_treeop.runtime.library import get_library_path, register

ENGINES = ("sliced", "lanes", "walker")


@dataclass(frozen=True)
class KernelReport:
    """One tree node of a session, as our kernel sees it."""

    node: str
    operator: str
    isa: str
    trees: int
    table_bytes: int
    engines: dict[str, int]
    """How many trees each engine takes in a large batch."""
    calls: int
    """How many times the kernel has run."""
    engines_used: list[str]
    """The engines that those calls really used."""


class TracedSession:
    """A session with the plugin registered, which can prove that our kernels ran.

    `isa` and `engine` force a path; `options` must not have been used for another session.
    """

    def __init__(
        self,
        model: onnx.ModelProto | bytes | str | os.PathLike[str],
        *,
        isa: str | None = None,
        engine: str | None = None,
        threads: int | None = None,
        options: ort.SessionOptions | None = None,
    ) -> None:
        options = register(options)
        self._tag = uuid.uuid4().hex
        for key, value in {"tag": self._tag, "isa": isa, "engine": engine}.items():
            if value is not None:
                options.add_session_config_entry(f"ort_treeop.{key}", value)
        if threads is not None:
            options.intra_op_num_threads = threads
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        self.session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        """Return every output of the model."""
        return list(self.session.run(None, dict(feeds)))

    def kernels(self) -> list[KernelReport]:
        """Report each of our kernels in this session. Empty if the model has no tree node."""
        reports = json.loads(_library().ort_treeop_describe_kernels(self._tag.encode()))
        return [KernelReport(**report) for report in reports]


def available_isas() -> list[str]:
    """The instruction sets that this build and this CPU share, best first."""
    return list(_library().ort_treeop_instruction_sets().decode().split())


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(get_library_path())
    library.ort_treeop_describe_kernels.argtypes = [ctypes.c_char_p]
    library.ort_treeop_describe_kernels.restype = ctypes.c_char_p
    library.ort_treeop_instruction_sets.restype = ctypes.c_char_p
    return library
