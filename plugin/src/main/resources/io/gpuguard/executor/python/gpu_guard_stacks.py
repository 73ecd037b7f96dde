"""Tells the executor where a process is, when its task seems to stand still."""

from __future__ import annotations

import _thread
import inspect
import os
import sys
import traceback
from types import FrameType

from gpu_guard_start import HOME, worker_id

MAX_FRAMES = 12


def report(main_thread: int) -> None:
    """The first line changes whenever the work has moved. The stacks follow it."""
    threads = sys._current_frames()
    del threads[_thread.get_ident()]
    state = []
    text = ""
    for _, top in sorted(threads.items(), key=lambda thread: thread[0] != main_thread):
        frames = [frame for frame, _ in traceback.walk_stack(top)]
        state += [(id(frame.f_code), frame.f_lasti, counters(frame)) for frame in frames]
        text += "Thread (most recent call first):\n" + "".join(
            f'  File "{at.f_code.co_filename}", line {at.f_lineno} in {at.f_code.co_name}\n'
            for at in frames[:MAX_FRAMES]
        )
    path = f"{HOME}/workers/{worker_id()}.{os.getpid()}.pulse"
    with open(path + ".draft", "w", encoding="utf-8", errors="replace") as out:
        out.write(f"{hash(tuple(state))}\n{text}")
    os.rename(path + ".draft", path)


def counters(frame: FrameType) -> int:
    """A loop is nearly always seen on the same line, but with another step or another row."""
    variables = frame.f_locals
    plain = (int, float, str, bytes)
    state = hash(tuple(value for value in list(variables.values()) if type(value) in plain))
    # Before Python 3.13 that is a copy which the frame keeps, and it would keep tensors alive.
    is_a_copy = type(variables) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_a_copy and sys.getrefcount(variables) <= 3 and not frame.f_trace:
        variables.clear()
    return state
