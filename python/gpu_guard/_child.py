"""The worker's handle on the process that holds the model. _server.py is the other end."""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from multiprocessing.reduction import sendfds
from typing import Any

import pyspark

from gpu_guard import _watcher, _wire
from gpu_guard._search import Fault, GpuIsUnusable

POLL_SECONDS = 0.02
STACK_SECONDS = 0.5
TRIES_TO_LOAD = 3
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
LAUNCH = "import sys; sys.path[:] = sys.argv[1:]; from gpu_guard._server import launch; launch()"


class Child:
    """Runs batches in a process of its own, and replaces that process after each fault."""

    def __init__(self, make_function: bytes, columns: tuple[Any, ...]) -> None:
        """`columns` are the arguments of the child's Frames."""
        self.good_row: Any = None
        self._setup = (make_function, columns)
        self._launcher: subprocess.Popen[bytes] | None = None
        self._control: socket.socket
        self._link: socket.socket | None = None
        self._pid = self._batch = 0
        self._knows_the_task = False

    def begin_task(self) -> None:
        """Between tasks, the memory killer or an operator may have ended either process."""
        self._knows_the_task = False
        if (self._launcher and self._launcher.poll() is not None) or (
            self._link and select.select([self._link], [], [], 0)[0]
        ):
            self.close()

    def run(self, rows: Any) -> Any:
        if not self._link:
            self._load()
        elif not self._knows_the_task:
            self._ask(_wire.TASK, _describe_task())
        self._knows_the_task = True
        return _wire.to_batch(self._ask(_wire.BATCH, _wire.to_bytes(rows)))

    def close(self) -> None:
        """The launcher ends the child when this socket closes, as it does if the worker dies."""
        if self._link:
            self._link.close()
        if self._launcher:
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)
            self._control.close()
            self._launcher.wait()
        self._launcher = self._link = None

    def _load(self) -> None:
        for attempt in range(1, TRIES_TO_LOAD + 1):
            try:
                self._start()
                self._ask(_wire.TASK, _describe_task())
                self._ask(_wire.LOAD, pickle.dumps(self._setup))
                return
            except Fault as fault:
                if attempt == TRIES_TO_LOAD:
                    raise GpuIsUnusable("make_function itself keeps faulting", fault) from None
                report(fault, "make_function faulted, and is being run again.")

    def _start(self) -> None:
        if not self._launcher:
            # Not a fork of this worker, in which an earlier job may have started CUDA.
            self._control, theirs = socket.socketpair()
            with theirs:
                self._launcher = subprocess.Popen(
                    [sys.executable, "-c", LAUNCH, *map(str, sys.path)],
                    stdin=theirs.fileno(),
                    stdout=2,
                    start_new_session=True,
                )
        self._link, theirs = socket.socketpair()
        with theirs:
            sendfds(self._control, [theirs.fileno()])
        self._pid = int(_wire.receive(self._control)[1])
        self._batch = _watcher.new_batch()
        _wire.send(self._link, _wire.TASK, b"%d" % self._batch)

    def _has_faulted(self) -> bool:
        return _watcher.fault_of_batch(self._batch)[0] != 0

    def _ask(self, kind: bytes, payload: Any) -> bytearray:
        assert self._link
        answer, body = b"", bytearray()
        # A call that fails with a sticky code is held, so the plugin's word is the only sign of it.
        with contextlib.suppress(EOFError, ConnectionError):
            _wire.send(self._link, kind, payload)
            while not answer and not self._has_faulted():
                if select.select([self._link], [], [], POLL_SECONDS)[0]:
                    answer, body = _wire.receive(self._link)
        if answer == _wire.DONE and not self._has_faulted():
            return body
        if answer == _wire.RAISED and not self._has_faulted():
            self.close()
            raise RuntimeError(f"The function given to map_batches failed:\n{body.decode()}")
        raise self._end(pickle.loads(body) if answer == _wire.DEAD else {}, was_held=not answer)

    def _end(self, details: dict[str, Any], was_held: bool) -> Exception:
        """Ends the child, and returns what its end means."""
        assert self._link
        deadline = time.monotonic() + STACK_SECONDS
        code, is_described = _watcher.fault_of_batch(self._batch)
        while was_held and code and not is_described and time.monotonic() < deadline:
            time.sleep(0.002)
            code, is_described = _watcher.fault_of_batch(self._batch)
        _wire.send(self._control, _wire.END, b"")
        status = int(_wire.receive(self._control)[1])
        code = _watcher.fault_of_batch(self._batch, ends=True)[0]
        self._link.close()
        self._link = None
        error = details.pop("error", None)
        if code:
            error = f"{_watcher.settings()['codeNames'].get(str(code), 'CUDA error')} ({code})"
        message = details.pop("message", "")
        details = {"batch": self._batch, "pid": self._pid}
        if error:
            fault = Fault(error + message, details)
            if "UNCORRECTABLE" in error:
                return GpuIsUnusable("the GPU's memory or links have failed", fault)
            return fault
        if os.WIFSIGNALED(status) and os.WTERMSIG(status) in CRASHES:
            crash = signal.Signals(os.WTERMSIG(status))
            return Fault(
                f"The process crashed with {crash.name}", {**details, "signal": int(crash)}
            )
        how = (
            f"was killed by signal {os.WTERMSIG(status)}, perhaps for want of memory"
            if os.WIFSIGNALED(status)
            else f"exited with code {os.WEXITSTATUS(status)}"
        )
        return RuntimeError(f"The process of the function given to map_batches {how}.")


def report(fault: Fault, outcome: str, **more: Any) -> None:
    _watcher.report(**{"taskGoesOn": True, "outcome": outcome, **fault.details, **more})


def _describe_task() -> bytes:
    """What PySpark sets up for a task's code, so that the function finds it in the child too."""
    broadcasts = sys.modules[pyspark.Broadcast.__module__]._broadcastRegistry
    return pickle.dumps(
        (
            vars(pyspark.TaskContext.get()),
            pyspark.SparkFiles.getRootDirectory(),
            {number: vars(broadcast) for number, broadcast in broadcasts.items()},
        )
    )
