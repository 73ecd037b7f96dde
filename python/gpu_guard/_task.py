"""map_batches in a Python worker: one task's batches go in, and its rows and bad rows come out."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyspark

from gpu_guard import _watcher
from gpu_guard._child import Child, report
from gpu_guard._search import BadRow, Fault, GpuIsUnusable, Search

# Two chained calls share the workers, and would otherwise evict each other's model in each task.
MODELS_KEPT = 2
_children: dict[str, Child] = {}


@dataclasses.dataclass(frozen=True)
class Job:
    """One call of map_batches. The function stays pickled, so that the worker starts no CUDA."""

    key: str
    make_function: bytes
    inputs: list[str]
    outputs: Any
    time_zone: str
    max_bad_rows: int

    def run(self, batches: Iterator[Any]) -> Iterator[Any]:
        first = next(batches, None)
        if first is None:
            return
        task = pyspark.TaskContext.get()
        child = self._child(task)
        child.begin_task()
        search = Search(child, self.max_bad_rows, functools.partial(self._report, task))
        input_types = first.schema.types
        try:
            for result in search.results(itertools.chain([first], batches)):
                if isinstance(result, BadRow):
                    yield self._flat_bad_row(result, task)
                else:
                    nulls = [*input_types, pyarrow.string(), pyarrow.string()]
                    yield self._flat(result.columns + _nulls(len(result), nulls))
        except GpuIsUnusable as error:
            report(error.fault, error.why, taskGoesOn=False)
            raise

    def _child(self, task: Any) -> Child:
        gpus = {name: given.addresses for name, given in task.resources().items()}
        key = f"{self.key} {gpus}"
        # Put back in at the end, so that the first is the one that was used longest ago.
        child = _children.pop(key, None) or Child(
            self.make_function, (self.inputs, self.outputs, self.time_zone)
        )
        while len(_children) >= MODELS_KEPT:
            _children.pop(next(iter(_children))).close()
        _children[key] = child
        return child

    def _incident_id(self, task: Any, position: int) -> str | None:
        """The same in each attempt of the task, so that a bad row is one incident."""
        return _watcher.incident_id(
            f"badrow-{task.stageId()}-{task.partitionId()}-{position}-{self.key[:8]}"
        )

    def _report(self, task: Any, fault: Fault, position: int | None) -> None:
        if position is None:
            report(fault, "The rows succeeded when they were run again.")
        else:
            report(
                fault,
                "One row keeps faulting.",
                badRow=position,
                incidentId=self._incident_id(task, position),
            )

    def _flat_bad_row(self, bad: BadRow, task: Any) -> Any:
        from pyspark.sql.pandas.types import to_arrow_schema

        texts = (str(bad.fault), self._incident_id(task, bad.position))
        return self._flat(
            _nulls(1, to_arrow_schema(self.outputs).types)
            + bad.row.columns
            + [pyarrow.array([text], pyarrow.string()) for text in texts]
        )

    def _flat(self, columns: list[Any]) -> Any:
        outputs = len(self.outputs)
        names = [f"out{i}" for i in range(outputs)]
        names += [f"in{i}" for i in range(len(columns) - outputs - 2)]
        return pyarrow.RecordBatch.from_arrays(columns, [*names, "error", "incident"])


def _nulls(length: int, types: list[Any]) -> list[Any]:
    return [pyarrow.nulls(length, kind) for kind in types]
