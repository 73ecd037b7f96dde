"""The models that a worker keeps between tasks, each loaded in a child process."""

from __future__ import annotations

import dataclasses
import math
import pickle
import sys
import time
from collections.abc import Sequence
from typing import Any

import pyarrow
import pyspark

from gpu_guard import _watcher, _wire
from gpu_guard._batch_size import BatchSize
from gpu_guard._child import Child
from gpu_guard._failures import Fault, MapBatchesError, NoRowToBlame, Raised
from gpu_guard._findings import report_a_fault
from gpu_guard._frames import Frames

TRIES_TO_LOAD = 3
MODELS_KEPT = 2
# A hurried call gets this share of the timeout, or this many times the slowest call's time.
HURRIED_SHARE = 0.1
HURRIED_MARGIN = 3


@dataclasses.dataclass(frozen=True)
class Rows:
    """Some of a batch's rows. As in a range, an index gives a row's position in the partition."""

    batch: Any
    positions: Sequence[int]
    start: int = 0

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Rows(self.batch, self.positions[index], self.start + (index.start or 0))
        return self.positions[index]


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the child must know of one call of map_batches."""

    inputs: Any
    outputs: Any
    conf: dict[str, str]
    pickled_errors: bytes


class Abandoned(Exception):
    """The task has ended, and wants no more results."""


class Model:
    """Runs rows through one make_function's model, which it loads again after a failure."""

    def __init__(self, make_function: bytes) -> None:
        self.good_row: Rows | None = None
        self.size = BatchSize()
        self.stage = -1
        self.is_abandoned = False
        self.output_schema: Any = None
        self._make_function = make_function
        self._child = Child()
        self._layout: Layout | None = None
        self._timeout = math.inf
        self._slowest_call = 0.0
        self._rows: Rows | None = None
        self._knows_the_task = False
        self._batch_in_the_child: Any = None
        self._given_until = 0
        self._gives_copies = False

    def begin_task(self, layout: Layout, timeout: float) -> None:
        if layout != self._layout:
            # What was learnt about other columns says nothing about these.
            self.good_row, self.size, self._layout = None, BatchSize(), layout
            self.output_schema = pyarrow.schema(
                list(Frames(layout.outputs, layout.conf).output_type)
            )
        self._timeout = timeout
        self._knows_the_task = self.is_abandoned = False
        self._child.close_if_ended()

    def run(self, rows: Rows, hurried: bool = False, by_itself: bool = False) -> Any:
        self._rows, seconds = rows, self._timeout
        if hurried:
            enough = max(HURRIED_SHARE * seconds, HURRIED_MARGIN * self._slowest_call)
            seconds = min(seconds, enough)
        try:
            self._prepare()
            call = self._call_by_itself(rows) if by_itself else self._call_in_their_batch(rows)
            began = time.monotonic()
            answer = self._ask(*call, seconds)
            self._slowest_call = max(self._slowest_call, time.monotonic() - began)
            return _wire.to_batch(answer, self.output_schema)
        finally:
            _watcher.TASK.show_rows(rows[0], rows[-1])

    def _call_by_itself(self, rows: Rows) -> tuple[bytes, Any]:
        return _wire.CALL_BY_ITSELF, _wire.to_bytes(rows.batch.slice(rows.start, len(rows)))

    def _call_in_their_batch(self, rows: Rows) -> tuple[bytes, Any]:
        """The function may have changed rows that it was given, so they run again from a copy."""
        is_new = rows.batch is not self._batch_in_the_child
        if is_new or (rows.start < self._given_until and not self._gives_copies):
            self._ask(_wire.BATCH, _wire.to_bytes(rows.batch))
            self._batch_in_the_child, self._gives_copies = rows.batch, not is_new
        self._given_until = rows.start + len(rows)
        return _wire.CALL, pickle.dumps((rows.start, self._given_until, self._gives_copies))

    def close(self) -> None:
        self._child.close()

    def _prepare(self) -> None:
        assert self._layout
        if self._child.is_running and self._knows_the_task:
            return
        if self._child.is_running and self._ask(_wire.TASK, _describe_task()) == _wire.STALE:
            self.close()
        if not self._child.is_running:
            self._load()
        self._ask(_wire.LAYOUT, pickle.dumps(tuple(vars(self._layout).values())))
        self._knows_the_task, self._batch_in_the_child = True, None

    def _load(self) -> None:
        for attempt in range(1, TRIES_TO_LOAD + 1):
            try:
                self._child.start()
                self._ask(_wire.TASK, _describe_task())
                self._ask(_wire.LOAD, self._make_function)
                return
            except Raised as raised:
                self.close()
                raise MapBatchesError("make_function of map_batches has failed.", raised) from None
            except Fault as fault:
                if attempt == TRIES_TO_LOAD:
                    raise NoRowToBlame("make_function itself keeps faulting", fault) from None
                report_a_fault(fault, "make_function faulted, and is being run again.")

    def _ask(self, kind: bytes, payload: Any, seconds: float = math.inf) -> memoryview:
        return self._child.ask(kind, payload, self._while_waiting, seconds)

    def _while_waiting(self) -> None:
        assert self._rows
        if self.is_abandoned:
            self.close()
            raise Abandoned
        # Each time, because the worker shows other rows when it reads the next batch.
        _watcher.TASK.show_rows(self._rows[0], self._rows[-1], waits_for_a_batch=True)


_models: dict[tuple[bytes, str], Model] = {}


def model_for(make_function: bytes, task: Any) -> Model:
    """Chained calls share a stage's workers, so one stage's models don't replace each other."""
    gpus = {name: given.addresses for name, given in task.resources().items()}
    key = make_function, str(gpus)
    if key not in _models:
        # The one that was used longest ago is first.
        for other, model in list(_models.items()):
            if model.stage != task.stageId() or other[1] != key[1] or len(_models) >= MODELS_KEPT:
                _models.pop(other).close()
        _models[key] = Model(make_function)
    model = _models[key] = _models.pop(key)
    model.stage = task.stageId()
    return model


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
