"""The launcher, and the child that it forks to hold the model. _child.py is the other end.

The launcher has imported pandas and has never started CUDA, so a new child is ready at once. It
runs none of the job's code, so it is always free to end the child when the worker has gone.
"""

from __future__ import annotations

import contextlib
import gc
import multiprocessing.process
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
from gpu_guard._model_files import ModelFiles

MAX_MESSAGE = 2000
# Not SIGTERM, with which a pool ends its own workers.
DEATHS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGKILL")


def launch() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Converting arrays sets off full collections, which need not walk through all of pandas.
    gc.freeze()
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
        _watcher.enter_batch(int(bytes(_wire.receive(link)[1])))
        server = _Server(link)
        while True:
            answer = server.answer(*_wire.receive(link))
            sys.stdout.flush()
            _wire.send(link, *answer)
    finally:
        os._exit(1)


class _Server:
    function: Callable[[Any], Any]
    frames: Frames
    input_schema: Any
    batch: _Batch
    bad_row_errors: tuple[type[BaseException], ...] = ()

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._files = ModelFiles()

    def answer(self, kind: bytes, payload: memoryview) -> tuple[bytes, Any]:
        try:
            result = self._do(kind, payload)
        except BaseException as error:
            return self._describe(error)
        dead = _dead_context()
        return (_wire.DONE, result) if dead is None else (_wire.DEAD, pickle.dumps({"error": dead}))

    def _do(self, kind: bytes, payload: memoryview) -> Any:
        if kind in (_wire.CALL, _wire.CALL_BY_ITSELF):
            frame = (
                self.batch.take(*pickle.loads(payload))
                if kind == _wire.CALL
                else self.frames.to_pandas(_wire.to_batch(payload, self.input_schema))
            )
            _wire.send(self._link, _wire.BEGUN, b"")
            return _wire.to_bytes(self.frames.to_arrow(self.function(frame)))
        if kind == _wire.BATCH:
            self.batch = _Batch(_wire.to_batch(payload, self.input_schema), self.frames)
        elif kind == _wire.LAYOUT:
            self.input_schema, outputs, conf, errors = pickle.loads(payload)
            self.frames, self.bad_row_errors = Frames(outputs, conf), pickle.loads(errors)
        elif kind == _wire.TASK:
            _enter_task(*pickle.loads(payload))
            return _wire.STALE if self._files.have_changed() else b""
        else:
            with self._files.noting_reads():
                self.function = pickle.loads(payload)()
            if not callable(self.function):
                returned = type(self.function).__name__
                raise TypeError(f"make_function returned {returned}, no function")
        return b""

    def _describe(self, error: BaseException) -> tuple[bytes, Any]:
        type_name, message = type(error).__name__, _printable(str(error))[:MAX_MESSAGE]
        dead, death = _dead_context(), _death_of_a_subprocess()
        if dead or death:
            # The message may quote the row, so it stays out of the incident.
            _watcher.leave_detail(error, with_its_message=False)
            details = {"error": dead, "signal": death, "message": f": {type_name}: {message}"}
            return _wire.DEAD, pickle.dumps(details)
        stack = _printable(traceback.format_exc())
        # Their tensors must not take the memory that the next call needs.
        traceback.clear_frames(error.__traceback__)
        is_listed = isinstance(error, self.bad_row_errors)
        return _wire.RAISED, pickle.dumps((type_name, message, stack, is_listed))


class _Batch:
    """Converts a batch as a whole, since a column's dtype depends on the nulls in all its rows."""

    def __init__(self, batch: Any, frames: Frames) -> None:
        self._batch = batch
        self._frames = frames
        self._frame: Any = None
        # If a value is out of pandas' range, only the calls that get its row are to raise.
        with contextlib.suppress(Exception):
            self._frame = frames.to_pandas(batch)

    def take(self, start: int, stop: int, as_a_copy: bool) -> Any:
        """Without a copy, the function can change these rows here, even in Arrow's own memory."""
        if self._frame is None:
            frame = self._frames.to_pandas(self._batch[start:stop])
        elif stop - start < len(self._batch):
            frame = self._frame.iloc[start:stop].reset_index(drop=True)
        else:
            frame = self._frame
        return pickle.loads(pickle.dumps(frame)) if as_a_copy else frame


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _death_of_a_subprocess() -> int | None:
    """A DataLoader or a process pool turns its worker's crash into an ordinary exception."""
    for process in list(vars(multiprocessing.process)["_dangling"]):
        with contextlib.suppress(ValueError):  # It has been closed, or has ended by itself.
            if signal.Signals(-(process.exitcode or 0)).name in DEATHS:
                return int(-process.exitcode)
    return None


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
