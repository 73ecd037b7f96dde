"""Keeps a PySpark worker from handing on what was computed on a dead CUDA context.

It hooks the worker's messages to the JVM, and no daemon or worker module, so any of those works.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Callable

import gpu_guard_rows
import gpu_guard_start as process
import gpu_guard_streams
from gpu_guard import _watcher

NEWEST_TESTED_PYSPARK = (4, 1)


class Worker:
    pid = 0

    @property
    def in_a_task(self) -> bool:
        # A forked child has these hooks too, and writes nothing to the JVM.
        return _watcher.TASK.id != _watcher.NO_TASK and self.pid == os.getpid()

    def begin(self, context: Any) -> None:
        if not self.pid:
            serial = _watcher.shim() and _watcher.shim().python_become_a_worker()
            if not serial:
                raise OSError("a worker could not make its record")
            self.pid = os.getpid()
            os.environ[_watcher.FAMILY_VARIABLE] = str(serial)
            hook_messages()
        process.probe_before_kills()
        ROWS.begin_task()
        _watcher.TASK.begin(context.taskAttemptId())

    def verify(self) -> None:
        if self.in_a_task:
            _watcher.verify()

    def succeed(self) -> None:
        self.verify()
        _watcher.TASK.begin(_watcher.NO_TASK)


WORKER = Worker()
ROWS = gpu_guard_rows.Rows(_watcher.TASK.show_rows)


def probe_family(waits_for_a_blocked_probe: bool) -> None:
    if _watcher.shim():
        _watcher.shim().python_check(False, waits_for_a_blocked_probe)


def fail(failure: BaseException | None) -> None:
    """The record keeps the task, for the executor to read before Spark hears of the failure."""
    _watcher.TASK.id = _watcher.NO_TASK
    if failure:
        _watcher.leave_detail(failure)
    probe_family(False)
    if _watcher.settings()["hasAGpu"]:
        asking = threading.Thread(
            target=_watcher.shim().python_note_why_cuda_did_not_start, daemon=True
        )
        asking.start()
        asking.join(_watcher.settings()["timeoutMillis"] / 1000)


def follow_tasks(task_contexts: ModuleType) -> None:
    """A worker learns its task's id before it runs any of that task's code."""
    version = importlib.import_module("pyspark.version").__version__
    if tuple(map(int, version.split(".")[:2])) > NEWEST_TESTED_PYSPARK:
        process.say_unhooked(
            f"PySpark {version} is newer than any that the checks of results were tested on,"
            " so only the CUDA driver's error log and a timer watch its workers"
        )
        return

    def set_id(context: Any, task_id: int) -> None:
        context.__dict__["_taskAttemptId"] = task_id
        process.quietly("begin", context)

    task_contexts.TaskContext._taskAttemptId = property(
        lambda context: context.__dict__.get("_taskAttemptId"), set_id
    )


def keep_tracker(collective: Any) -> None:
    """XGBoost's tracker ends once every rank has said that it is done. The next run needs it."""
    collective.finalize = verifying(collective.finalize)


def begin(context: Any) -> None:
    WORKER.begin(context)


def hook_messages() -> None:
    """A query with a limit stops reading early, so each batch is verified, and not only the end."""
    serializers = importlib.import_module("pyspark.serializers")
    arrow = importlib.import_module("pyspark.sql.pandas.serializers").ArrowStreamSerializer
    barriers = importlib.import_module("pyspark.taskcontext").BarrierTaskContext
    replace_everywhere("write_int", serializers.write_int, examining_ends(serializers))
    arrow.dump_stream = verifying_batches(arrow.dump_stream)
    arrow.load_stream = ROWS.counting_arrow(arrow.load_stream)
    batched = serializers.BatchedSerializer
    batched._load_stream_without_unbatching = ROWS.counting_pickles(
        batched._load_stream_without_unbatching
    )
    gpu_guard_streams.check_pickles(serializers, WORKER.verify)
    barriers.barrier = verifying(barriers.barrier)
    barriers.allGather = verifying(barriers.allGather)


def replace_everywhere(name: str, old: object, new: object) -> None:
    """In PySpark's modules and in the running worker's, which have each imported it by name."""
    spaces = [vars(module) for key, module in list(sys.modules.items()) if "pyspark" in key]
    for space in spaces + [frame.f_globals for frame, _ in traceback.walk_stack(sys._getframe())]:
        if space.get(name) is old:
            space[name] = new


def verifying(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def verified(*arguments: Any, **named: Any) -> Any:
        WORKER.verify()
        return function(*arguments, **named)

    return verified


def verifying_batches(dump_stream: Callable[..., Any]) -> Callable[..., Any]:
    def verified(batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            WORKER.verify()
            ROWS.answered()
            yield batch

    @functools.wraps(dump_stream)
    def dump_verified(self: Any, iterator: Iterable[Any], *rest: Any, **named: Any) -> Any:
        return dump_stream(self, verified(iterator), *rest, **named)

    return dump_verified


def examining_ends(serializers: ModuleType) -> Callable[[int, Any], None]:
    """A worker begins its last message to the JVM with one of two numbers."""
    write_int = serializers.write_int
    succeeded = serializers.SpecialLengths.TIMING_DATA
    failed = serializers.SpecialLengths.PYTHON_EXCEPTION_THROWN

    @functools.wraps(write_int)
    def write_after_examining(value: int, stream: Any) -> None:
        if value == failed and WORKER.in_a_task:
            process.quietly("fail", sys.exc_info()[1])
        elif value == succeeded and WORKER.in_a_task:
            WORKER.succeed()
        write_int(value, stream)

    return write_after_examining
