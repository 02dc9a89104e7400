"""Frees the thread of an abandoned model call, by shutting the socket that it waits on.

A read time-out never fires while a server drips bytes, and no client can cancel a blocking call. Their async forms
would not do: boto3 has none, and the others tie their connections to the first event loop that uses them.
"""

import contextlib
import gc
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

from langchain_core.language_models import BaseChatModel

_SECONDS = 60  # A call may still be connecting, or its client may try again.
_looking = threading.Lock()

if hasattr(os, "register_at_fork"):  # A child must not begin with the collector paused.
    os.register_at_fork(before=_looking.acquire, after_in_parent=_looking.release, after_in_child=_looking.release)


@contextlib.contextmanager
def stacks() -> Iterator[dict[int, FrameType]]:
    """Each thread's innermost frame. Read them inside the block, where the garbage collector is paused.

    On Python 3.11, a collection in the midst of this can freeze the whole process (CPython issue 106883).
    """
    with _looking, contextlib.ExitStack() as after:
        if gc.isenabled():
            after.callback(gc.enable)
            gc.disable()
        yield sys._current_frames()  # Documented, despite its name.


def hang_up(working: set[int]) -> None:
    """Goes on while one of these threads is in a chat model's call. A tool's sockets are left alone."""
    began = time.monotonic()
    while working and (waited := time.monotonic() - began) < _SECONDS:
        with stacks() as frames:
            ours = (frames[ident] for ident in working.copy() & frames.keys())
            holders = [frame.f_locals.get("self", frame) for frame in ours if _in_a_model(frame)]
        if not holders and waited > 1:  # By then, one that was about to call has done so.
            return
        for holder in holders:
            # The innermost frame of a blocked read is a method of the socket, or of a thin wrapper around it.
            for each in (holder, *getattr(holder, "__dict__", {}).values()):
                if issubclass(type(each), socket.socket):
                    with contextlib.suppress(OSError):
                        socket.socket.shutdown(each, socket.SHUT_RDWR)
        time.sleep(0.02 + waited / 4)


def _in_a_model(innermost: FrameType) -> bool:
    return any(BaseChatModel in type(f.f_locals.get("self")).__mro__ for f, _ in traceback.walk_stack(innermost))
