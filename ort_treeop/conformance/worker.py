"""The process in which a runtime runs. It reads pickled requests, and writes pickled replies."""

import faulthandler
import os
import pickle
import sys
from typing import Any

from ort_treeop.conformance.case import Answer
from ort_treeop.conformance.runtimes import load_runtime


def serve(name: str, time_limit: float) -> None:
    # Whatever a runtime prints goes to the log, not into the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def reply(message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    try:
        runtime, version = load_runtime(name)
    except Exception as error:
        sys.exit(_describe(error))
    reply(version)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        model, X = pickle.load(sys.stdin.buffer)
        # The parent keeps the time limit. This ends a hung worker whose parent was killed.
        faulthandler.dump_traceback_later(2 * time_limit + 10, exit=True)
        try:
            answer = runtime(model, X)
        except Exception as error:
            answer = Answer(error=_describe(error))
        faulthandler.cancel_dump_traceback_later()
        reply(answer)


def _describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]))
