"""The worker's handle on the process that holds a model. _server.py is the other end."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from multiprocessing.reduction import sendfds
from typing import Any, Callable

from gpu_guard import _watcher, _wire
from gpu_guard._failures import Failure, Fault, NoRowToBlame, Raised, TimedOut

POLL_SECONDS = 0.02
STACK_SECONDS = 0.5
LAUNCH = "import sys; sys.path[:] = sys.argv[1:]; from gpu_guard._server import launch; launch()"


class Child:
    """One process at a time. Any failure but an exception ends it."""

    def __init__(self) -> None:
        self._launcher: subprocess.Popen[bytes] | None = None
        self._control: socket.socket
        self._link: socket.socket | None = None
        self._pid = self._batch = 0

    @property
    def is_running(self) -> bool:
        return self._link is not None

    def close_if_ended(self) -> None:
        """Between tasks, the memory killer or an operator may have ended either process."""
        if (self._launcher and self._launcher.poll() is not None) or (
            self._link and self._has_written(0)
        ):
            self.close()

    def close(self) -> None:
        """The launcher ends the child when this socket closes, as it does if the worker dies."""
        if self._link:
            self._link.close()
        if self._launcher:
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)
            self._control.close()
            self._launcher.wait()
            _watcher.fault_of_batch(self._batch, ends=True)
        self._launcher = self._link = None

    def start(self) -> None:
        self.close_if_ended()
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
        self._pid = int(bytes(_wire.receive(self._control)[1]))
        self._batch = _watcher.new_batch()
        _wire.send(self._link, _wire.TASK, b"%d" % self._batch)

    def ask(
        self,
        kind: bytes,
        payload: Any,
        while_waiting: Callable[[], None],
        seconds: float = math.inf,
    ) -> memoryview:
        """Returns the answer, or raises Failure. The seconds count from the function's call."""
        assert self._link
        answer, body, deadline = b"", memoryview(b""), math.inf
        # A call that fails with a sticky code is held, so the plugin's word is the only sign of it.
        with contextlib.suppress(EOFError, ConnectionError):
            _wire.send(self._link, kind, payload)
            while not answer and not self._has_faulted():
                while_waiting()
                if self._has_written(POLL_SECONDS):
                    answer, body = _wire.receive(self._link)
                elif time.monotonic() > deadline:
                    text = f"The function did not return within the timeout of {seconds:g} s"
                    raise self._end({}, was_held=False, otherwise=TimedOut(text))
                if answer == _wire.BEGUN:
                    answer, deadline = b"", time.monotonic() + seconds
        if answer == _wire.DONE and not self._has_faulted():
            return body
        if answer == _wire.RAISED and not self._has_faulted():
            raise Raised(*pickle.loads(body))
        raise self._end(pickle.loads(body) if answer == _wire.DEAD else {}, was_held=not answer)

    def _has_written(self, seconds: float) -> bool:
        assert self._link
        poll = select.poll()
        poll.register(self._link, select.POLLIN)
        return bool(poll.poll(1000 * seconds))

    def _has_faulted(self) -> bool:
        return _watcher.fault_of_batch(self._batch)[0] != 0

    def _end(
        self, said: dict[str, Any], was_held: bool, otherwise: Failure | None = None
    ) -> Exception:
        """Ends the child, and returns what its end means. `said` is its last message."""
        deadline = time.monotonic() + STACK_SECONDS
        code, is_described = _watcher.fault_of_batch(self._batch)
        while was_held and code and not is_described and time.monotonic() < deadline:
            time.sleep(0.002)
            code, is_described = _watcher.fault_of_batch(self._batch)
        status = self._kill()
        code = _watcher.fault_of_batch(self._batch, ends=True)[0]
        error = said.get("error")
        if code:
            error = f"{_watcher.settings()['codeNames'].get(str(code), 'CUDA error')} ({code})"
        message = said.get("message", "")
        whose: dict[str, Any] = {"batch": self._batch, "pid": self._pid}
        if error:
            fault = Fault(error, message, **whose)
            broken = NoRowToBlame("the GPU's memory or links have failed", fault)
            return broken if "UNCORRECTABLE" in error else fault
        if otherwise:
            return otherwise
        number = said.get("signal") or (os.WIFSIGNALED(status) and os.WTERMSIG(status))
        if not number:
            exit_code = os.WEXITSTATUS(status)
            return Fault(f"The process exited with code {exit_code}", exitCode=exit_code, **whose)
        how = (
            "was killed by SIGKILL, perhaps for want of memory"
            if number == signal.SIGKILL
            else f"crashed with {_name_of(number)}"
        )
        who = "A subprocess of the function" if said else "The process"
        return Fault(f"{who} {how}", message, exitCode=128 + number, **whose)

    def _kill(self) -> int:
        """Returns the child's wait status."""
        assert self._link
        try:
            _wire.send(self._control, _wire.END, b"")
            return int(bytes(_wire.receive(self._control)[1]))
        except (EOFError, ConnectionError):
            # The launcher has been killed too.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
            return signal.SIGKILL
        finally:
            self._link.close()
            self._link = None


def _name_of(number: int) -> str:
    return {known.value: known.name for known in signal.Signals}.get(number, f"signal {number}")
