"""Keeps a PySpark worker from handing on what was computed on a dead CUDA context.

It hooks the worker's messages to the JVM, and no daemon or worker module, so any of those works.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import json
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Callable

import gpu_guard_probe as probe
import gpu_guard_rows
import gpu_guard_start as process
import gpu_guard_streams

MAX_TEXT = 16_000


class Worker:
    pid = 0
    task_file = -1
    in_a_task = False
    lost_a_child = False
    batch_is_verified = False

    def begin(self, context: Any) -> None:
        if not self.pid:
            self.pid = os.getpid()
            os.environ[process.WORKER_VARIABLE] = str(self.pid)
            own = f"{process.HOME}/workers/{self.pid}"
            self.task_file = os.open(own + ".task", os.O_WRONLY | os.O_CREAT)
            if probe.SETTINGS["stallMillis"]:
                open(own + ".stacks", "w").close()
                process.answer_for_stacks()
            hook_messages()
            process.after_waiting.append(self.child_failed)
            process.tell_executor("probed", "")
        self.in_a_task = True
        ROWS.begin_task()
        self.show(context.taskAttemptId())

    def show(self, task_id: int) -> None:
        """So that the executor knows whose worker this is. An idle one shows -1."""
        with contextlib.suppress(OSError):  # A full disk must fail no task.
            os.pwrite(self.task_file, b"%20d" % task_id + b" " * 42, 0)

    def show_rows(self, first: int, last: int) -> None:
        """After the task's id, so that they outlast a crash of this process."""
        if self.in_a_task and self.pid == os.getpid():
            with contextlib.suppress(OSError):
                os.pwrite(self.task_file, b" %20d %20d" % (first, last), 20)

    def verify(self) -> None:
        # A forked child has these hooks too, and writes nothing to the JVM.
        if self.in_a_task and self.pid == os.getpid():
            try:
                probe.verify()
            except OSError:
                traceback.print_exc()

    def child_failed(self) -> None:
        """The task has waited for a child that failed, perhaps because the executor ended it."""
        if self.in_a_task and self.pid == os.getpid():
            for name in process.watched():
                with contextlib.suppress(FileNotFoundError):
                    os.remove(f"{process.HOME}/workers/{name}.forgivable")
                    os.remove(f"{process.HOME}/watched/{name}")
                    self.lost_a_child = True
                    process.tell_executor("waited", "")

    def succeed(self) -> None:
        self.batch_is_verified = False
        self.verify()
        self.in_a_task = False
        ends_workers = probe.SETTINGS["endsWorkers"]
        if not self.lost_a_child and (ends_workers or max([0, *probe.ask_all().values()]) == 0):
            self.show(-1)

    def fail(self, failure: BaseException | None) -> None:
        """The executor reads this before Spark hears of the task."""
        self.in_a_task = False
        dead = max(probe.ask_all().values(), default=0) > 0
        if dead and probe.SETTINGS["endsWorkers"]:
            # Before any other exit handler: a GPU library's may hang now.
            atexit.register(os._exit, probe.SETTINGS["exitCode"])
        word: dict[str, Any] = {"startError": 0 if dead else probe.why_not_started()}
        while isinstance(failure, probe.DeadGpuContext):
            failure = failure.__context__
        if failure:
            word["exception"] = describe(failure)
        if dead or word["startError"]:
            process.tell_executor("failed", json.dumps(word))


WORKER = Worker()
ROWS = gpu_guard_rows.Rows(WORKER.show_rows)


def describe(failure: BaseException) -> dict[str, str]:
    kind = type(failure)
    # The innermost frames, which come last, say the most.
    stack = traceback.format_exception(kind, failure, failure.__traceback__, -40)
    return {
        "type": f"{kind.__module__}.{kind.__qualname__}".replace("builtins.", ""),
        "message": str(failure)[:MAX_TEXT],
        "stack": "".join(stack)[:MAX_TEXT],
    }


def follow_tasks(task_contexts: ModuleType) -> None:
    """A worker learns its task's id before it runs any of that task's code."""

    def set_id(context: Any, task_id: int) -> None:
        context.__dict__["_taskAttemptId"] = task_id
        process.quietly(__name__, "begin", context)

    task_contexts.TaskContext._taskAttemptId = property(
        lambda context: context.__dict__.get("_taskAttemptId"), set_id
    )


def keep_tracker(collective: Any) -> None:
    """XGBoost's tracker ends once every rank has said that it is done. The next run needs it."""
    collective.finalize = verifying(collective.finalize)


def begin(context: Any) -> None:
    WORKER.begin(context)


def fail(failure: BaseException | None) -> None:
    WORKER.fail(failure)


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
            if not WORKER.batch_is_verified:
                WORKER.verify()
            ROWS.answered()
            yield batch
            # Some releases announce the stream only now, which says nothing of the next batch.
            WORKER.batch_is_verified = False

    @functools.wraps(dump_stream)
    def dump_verified(self: Any, iterator: Iterable[Any], *rest: Any, **named: Any) -> Any:
        return dump_stream(self, verified(iterator), *rest, **named)

    return dump_verified


def examining_ends(serializers: ModuleType) -> Callable[[int, Any], None]:
    """A worker begins its last message to the JVM with one of two numbers."""
    write_int = serializers.write_int
    write_text = serializers.write_with_length
    succeeded = serializers.SpecialLengths.TIMING_DATA
    failed = serializers.SpecialLengths.PYTHON_EXCEPTION_THROWN
    reusable = serializers.SpecialLengths.END_OF_STREAM
    arrow_follows = serializers.SpecialLengths.START_ARROW_STREAM

    @functools.wraps(write_int)
    def write_after_examining(value: int, stream: Any) -> None:
        if value == failed and WORKER.in_a_task:
            process.quietly(__name__, "fail", sys.exc_info()[1])
            # Runs before our exit. With no daemon, PySpark 3.3 never flushes the exception.
            atexit.register(stream.flush)
        elif value == arrow_follows:
            # The first batch is ready. Past this point the JVM could not read an exception.
            WORKER.verify()
            WORKER.batch_is_verified = True
        elif value == succeeded and WORKER.in_a_task:
            try:
                WORKER.succeed()
            except probe.DeadGpuContext as error:
                # As PySpark fails a task. Spark then discards the worker.
                write_after_examining(failed, stream)
                write_text(f"DeadGpuContext: {error}".encode(), stream)
                stream.flush()
                sys.exit(-1)
        elif value == reusable and WORKER.lost_a_child:
            # As PySpark declines to be used again.
            write_int(serializers.SpecialLengths.END_OF_DATA_SECTION, stream)
            stream.flush()
            sys.exit(-1)
        write_int(value, stream)

    return write_after_examining
