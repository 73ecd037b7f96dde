"""Keeps a PySpark worker from handing on what it computed on a dead CUDA context.

It hooks the worker's messages to the JVM, and no daemon or worker module, so any of those works.
"""

from __future__ import annotations

import atexit
import functools
import json
import os
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Callable

from gpu_guard_probe import Dead, Probe

HERE = os.path.dirname(os.path.abspath(__file__))
MAX_TEXT = 16_000
ALIVE_SECONDS = 5


class DeadGpuContext(RuntimeError):
    """Fails a task that would otherwise have succeeded."""


class Worker:
    tell_executor: Callable[[str, str], None]

    def __init__(self) -> None:
        with open(os.path.join(HERE, "settings.json"), encoding="utf-8") as file:
            self.settings = json.load(file)
        self.probe = Probe(os.path.join(HERE, "libgpuguard.so"), self.settings)
        self.dead: Dead | None = None
        self.task_id: int | None = None
        self.next_alive = 0.0
        self.batch_is_verified = False

    def examine(self, failure: BaseException | None = None) -> None:
        """Reports a dead context, once. The executor reads that before Spark hears of the task."""
        if self.dead:
            return
        try:
            self.dead = self.probe.check()
            if not self.dead and self.probe.has_context:
                self.say_alive()
            elif not self.dead and failure:
                self.dead = self.probe.why_not_started()
            if self.dead:
                if self.settings["endsWorkers"]:
                    # Before any other exit handler: a GPU library's may hang now.
                    atexit.register(os._exit, self.settings["exitCode"])
                self.report(self.dead, failure)
        except Exception:
            # The plugin's own faults fail no task.
            traceback.print_exc()

    def say_alive(self) -> None:
        """So that the executor doesn't take a task's failure for a GPU on which nothing starts."""
        if time.monotonic() >= self.next_alive:
            self.next_alive = time.monotonic() + ALIVE_SECONDS
            self.tell_executor("alive", "")

    def verify(self) -> None:
        self.examine()
        if self.dead and self.settings["endsWorkers"]:
            raise DeadGpuContext(
                f"spark-gpu-guard found this worker's CUDA context dead (error {self.dead.code}),"
                " so the task's results can't be trusted"
            )

    def report(self, dead: Dead, failure: BaseException | None) -> None:
        fault: dict[str, Any] = {
            "pid": os.getpid(),
            "taskId": self.task_id,
            "code": dead.code,
            "neverStarted": dead.never_started,
            **dead.gpu,
        }
        if failure:
            kind = type(failure)
            fault["exception"] = {
                "type": f"{kind.__module__}.{kind.__qualname__}".replace("builtins.", ""),
                "message": str(failure)[:MAX_TEXT],
                # The innermost frames, which come last, say the most.
                "stack": "".join(
                    traceback.format_exception(kind, failure, failure.__traceback__, -40)
                )[:MAX_TEXT],
            }
        self.tell_executor("fault", json.dumps(fault))


WORKER = Worker()


def patch(module: ModuleType, tell_executor: Callable[[str, str], None]) -> None:
    WORKER.tell_executor = tell_executor
    if module.__name__ == "pyspark.taskcontext":
        follow_tasks(module.TaskContext)
    elif module.__name__ == "pyspark.serializers":
        verify_batches(module.CPickleSerializer)
        examine_ends(module)
        tell_executor("probed", "")
    else:
        verify_batches(module.ArrowStreamSerializer)


def follow_tasks(task_context: Any) -> None:
    """PySpark forgets its task just before it says that the task has ended."""
    set_current = task_context._setTaskContext.__func__

    def set_and_remember(cls: Any, context: Any) -> None:
        note_task()
        set_current(cls, context)

    task_context._setTaskContext = classmethod(set_and_remember)


def note_task() -> None:
    module = sys.modules.get("pyspark.taskcontext")
    task = module.TaskContext.get() if module else None
    if task:
        WORKER.task_id = task.taskAttemptId()


def verify_batches(serializer: Any) -> None:
    """A query with a limit stops reading early, and would never see a failure at the task's end."""
    dump_stream = serializer.dump_stream

    def verified(batches: Iterable[Any]) -> Iterator[Any]:
        note_task()
        for batch in batches:
            if not WORKER.batch_is_verified:
                WORKER.verify()
            WORKER.batch_is_verified = False
            yield batch

    @functools.wraps(dump_stream)
    def dump_verified(self: Any, iterator: Iterable[Any], *rest: Any, **named: Any) -> Any:
        return dump_stream(self, verified(iterator), *rest, **named)

    serializer.dump_stream = dump_verified


def examine_ends(serializers: ModuleType) -> None:
    """A worker begins its last message to the JVM with one of two numbers."""
    write_int = serializers.write_int
    write_text = serializers.write_with_length
    succeeded = serializers.SpecialLengths.TIMING_DATA
    failed = serializers.SpecialLengths.PYTHON_EXCEPTION_THROWN
    arrow_follows = serializers.SpecialLengths.START_ARROW_STREAM

    @functools.wraps(write_int)
    def write_after_examining(value: int, stream: Any) -> None:
        if value == failed:
            note_task()
            WORKER.examine(sys.exc_info()[1])
            # Runs before our exit. With no daemon, PySpark 3.3 never flushes the exception.
            atexit.register(stream.flush)
        elif value == arrow_follows:
            # The first batch is ready. Past this point the JVM could not read an exception.
            WORKER.verify()
            WORKER.batch_is_verified = True
        elif value == succeeded:
            WORKER.batch_is_verified = False
            try:
                WORKER.verify()
            except DeadGpuContext as error:
                # As PySpark fails a task. Spark then discards the worker.
                write_int(failed, stream)
                write_text(f"DeadGpuContext: {error}".encode(), stream)
                stream.flush()
                sys.exit(-1)
        write_int(value, stream)

    serializers.write_int = write_after_examining  # type: ignore[attr-defined]
