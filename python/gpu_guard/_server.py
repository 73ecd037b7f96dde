"""The launcher, and the child that it forks to hold the model. _child.py is the other end.

The launcher has imported pandas and has never started CUDA, so a new child is ready at once. It
runs none of the job's code, so it is always free to end the child when the worker has gone.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import socket
import sys
import traceback
from multiprocessing.reduction import recvfds
from typing import Any, Callable

import pyspark

from gpu_guard import _cuda, _watcher, _wire
from gpu_guard._frames import Frames

MAX_MESSAGE = 2000


def launch() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            (link,) = recvfds(control, 1)
            child = os.fork()
            if child == 0:
                control.close()
                _be_the_child(socket.socket(fileno=link))
            os.close(link)
            try:
                os.setpgid(child, child)
                _wire.send(control, _wire.DONE, b"%d" % child)
                _wire.receive(control)
            finally:
                # With whatever it has started, such as a DataLoader's workers.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child, signal.SIGKILL)
                status = os.waitpid(child, 0)[1]
            _wire.send(control, _wire.DONE, b"%d" % status)


def _be_the_child(link: socket.socket) -> None:
    try:
        # The worker learns of this process's death when the socket closes, so no other may hold it.
        link.set_inheritable(False)
        os.register_at_fork(after_in_child=link.close)
        _watcher.enter_batch(int(_wire.receive(link)[1]))
        server = _Server()
        while True:
            answer = server.answer(*_wire.receive(link))
            sys.stdout.flush()
            _wire.send(link, *answer)
    finally:
        os._exit(1)


class _Server:
    function: Callable[[Any], Any]
    frames: Frames

    def answer(self, kind: bytes, payload: bytearray) -> tuple[bytes, Any]:
        try:
            result = self._do(kind, payload)
        except BaseException as error:
            dead = _dead_context()
            if dead is None:
                return _wire.RAISED, traceback.format_exc().encode(errors="replace")
            # The message may quote the row, so it stays out of the incident.
            _watcher.leave_detail(error, with_its_message=False)
            message = f": {type(error).__name__}: {error}"[:MAX_MESSAGE]
            return _wire.DEAD, pickle.dumps({"error": dead, "message": message})
        dead = _dead_context()
        return (_wire.DONE, result) if dead is None else (_wire.DEAD, pickle.dumps({"error": dead}))

    def _do(self, kind: bytes, payload: bytearray) -> Any:
        if kind == _wire.BATCH:
            output = self.function(self.frames.to_pandas(_wire.to_batch(payload)))
            return _wire.to_bytes(self.frames.to_arrow(output))
        if kind == _wire.TASK:
            _enter_task(*pickle.loads(payload))
            return b""
        make_function, columns = pickle.loads(payload)
        self.frames = Frames(*columns)
        self.function = pickle.loads(make_function)()
        if not callable(self.function):
            raise TypeError(f"make_function returned {type(self.function).__name__}, no function")
        return b""


def _dead_context() -> str | None:
    """It waits for the batch's kernels, so that their fault is the batch's."""
    if not _watcher.shim():
        return _cuda.dead_context_error()
    return "A CUDA error" if _watcher.shim().python_check(True, True) else None


def _enter_task(task: dict[str, Any], files: str, broadcasts: dict[int, dict[str, Any]]) -> None:
    vars(pyspark.TaskContext()).update(task)
    pyspark.SparkFiles._root_directory = files
    pyspark.SparkFiles._is_running_on_worker = True
    known = sys.modules[pyspark.Broadcast.__module__]._broadcastRegistry
    for number in broadcasts.keys() - known.keys():
        known[number] = object.__new__(pyspark.Broadcast)
        vars(known[number]).update(broadcasts[number])
