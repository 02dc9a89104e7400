"""Frees the thread of an abandoned model call, by shutting the socket that it waits on.

A read time-out never fires while a server drips bytes, and no client can cancel a blocking call. Their async forms
would not do: boto3 has none, and the others tie their connections to the first event loop that uses them.
"""

import contextlib
import socket
import sys
import time
import traceback
from types import FrameType

from langchain_core.language_models import BaseChatModel

_SECONDS = 60  # A call may still be connecting, or its client may try again.


def hang_up(working: set[int]) -> None:
    """Goes on while one of these threads is in a chat model's call. A tool's sockets are left alone."""
    began = time.monotonic()
    while working and (waited := time.monotonic() - began) < _SECONDS:
        frames = sys._current_frames()  # Documented, despite its name.
        calls = [frames[ident] for ident in working.copy() & frames.keys() if _in_a_model(frames[ident])]
        if not calls and waited > 1:  # By then, one that was about to call has done so.
            return
        for holder in (frame.f_locals.get("self", frame) for frame in calls):
            # The innermost frame of a blocked read is a method of the socket, or of a thin wrapper around it.
            for each in (holder, *getattr(holder, "__dict__", {}).values()):
                if issubclass(type(each), socket.socket):
                    with contextlib.suppress(OSError):
                        socket.socket.shutdown(each, socket.SHUT_RDWR)
        time.sleep(0.02 + waited / 4)


def _in_a_model(innermost: FrameType) -> bool:
    return any(BaseChatModel in type(f.f_locals.get("self")).__mro__ for f, _ in traceback.walk_stack(innermost))
