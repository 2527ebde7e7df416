"""Let a forked child use the sessions that it inherits, and exit cleanly.

A fork copies a session, but not the threads of its pool. The session still runs, as the calling
thread takes back the work that no other thread has claimed. But freeing it would join threads that
do not exist, which crashes or hangs. So a child never frees a session of its parent.
"""

import ctypes
import os
import weakref

_sessions: set["weakref.ref[object]"] = set()


def keep_in_children(session: object) -> None:
    """Keep this session alive in each process that is forked while it exists."""
    _sessions.add(weakref.ref(session, _sessions.discard))


def _keep_inherited() -> None:
    while _sessions:
        if (session := _sessions.pop()()) is not None:
            # Leak a reference, since even a global is released when Python exits.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited)
