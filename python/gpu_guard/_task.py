"""map_batches in a Python worker: one task's batches go in, and its rows and bad rows come out.

Spark 3.3 takes no nested struct from Python, so a bad row travels as flat columns. A batch that
comes in has the function's inputs first, and then whatever else a bad row needs. Its last columns
are `error`, `incident` and `call`, which are set only in rows that an earlier call set aside.
A batch that goes out has the function's outputs, and then all of those columns.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow
import pyspark

from gpu_guard._failures import Fault, MapBatchesError, NoRowToBlame
from gpu_guard._findings import Findings, digest, report_a_fault
from gpu_guard._model import Layout, Model, Rows, model_for
from gpu_guard._search import BadRow, Search

MARKS = 3
NO_RESULTS: list[Any] = []


@dataclasses.dataclass(frozen=True)
class Call:
    """One call of map_batches. The user's code stays pickled, so that the worker starts no CUDA."""

    id: str
    make_function: bytes
    bad_row_errors: bytes
    inputs: list[str]
    outputs: Any
    conf: dict[str, str]
    max_bad_rows: int
    timeout: float
    batch_size: int | None
    good_row: Any

    def run(self, batches: Iterator[Any]) -> Iterator[Any]:
        first = next(batches, None)
        if first is not None:
            yield from _Task(self, first.schema).results(itertools.chain([first], batches))


class _Task:
    def __init__(self, call: Call, incoming: Any) -> None:
        task = pyspark.TaskContext.get()
        self._incoming = incoming
        self._inputs = pyarrow.schema(
            [field.with_name(name) for field, name in zip(incoming, call.inputs)]
        )
        # As mapInPandas does, it follows a setting that was changed before the action.
        conf = {key: task.getLocalProperty(key) or value for key, value in call.conf.items()}
        self._model: Model = model_for(call.make_function, task)
        self._model.begin_task(
            Layout(self._inputs, call.outputs, conf, call.bad_row_errors),
            call.timeout,
        )
        self._findings = Findings(call.id, digest(call.make_function), task)
        good_row = call.good_row and Rows(self._as_input(call.good_row.columns), [-1])
        self._search = Search(
            self._model, self._findings, call.max_bad_rows, call.batch_size, good_row
        )
        self._position = 0

    def results(self, batches: Iterator[Any]) -> Iterator[Any]:
        """The model works on one batch while this thread exchanges its neighbours with the JVM."""
        with ThreadPoolExecutor(1) as thread:
            try:
                earlier = thread.submit(lambda: NO_RESULTS)
                for batch in batches:
                    latest = thread.submit(self._results_of, batch, earlier)
                    yield from earlier.result()
                    earlier = latest
                yield from earlier.result()
                self._search.finish()
            except MapBatchesError as error:
                if isinstance(error, NoRowToBlame) and isinstance(error.failure, Fault):
                    report_a_fault(error.failure, error.why, taskGoesOn=False)
                # The search's own frames would bury the message.
                raise error.with_traceback(None) from None
            finally:
                self._model.is_abandoned = True

    def _results_of(self, batch: Any, earlier: Future[Any]) -> list[Any]:
        earlier.result()
        positions: Any = range(self._position, self._position + len(batch))
        self._position += len(batch)
        results = []
        errors = batch.column(batch.num_columns - MARKS)
        if errors.null_count < len(batch):
            set_aside = batch.filter(errors.is_valid())
            results.append(self._outgoing(None, set_aside.columns))
            positions = list(itertools.compress(positions, errors.is_null().to_pylist()))
            batch = batch.filter(errors.is_null())
        try:
            for result in self._search.results_of(Rows(self._as_input(batch.columns), positions)):
                is_bad = isinstance(result, BadRow)
                results.append(self._set_aside(result) if is_bad else self._outgoing(result, None))
        finally:
            self._findings.tell_the_count()
        return results

    def _as_input(self, columns: list[Any]) -> Any:
        typed = [
            column if column.type == field.type else column.cast(field.type)
            for column, field in zip(columns, self._inputs)
        ]
        return pyarrow.RecordBatch.from_arrays(typed, schema=self._inputs)

    def _set_aside(self, bad: BadRow) -> Any:
        row = bad.row.batch.slice(bad.row.start, 1).columns
        rest = self._incoming.types[len(row) :]
        marks = (str(bad.failure), self._findings.incident_of(bad), None)
        values = [None] * (len(rest) - MARKS) + list(marks)
        return self._outgoing(None, row + [_one(value, kind) for value, kind in zip(values, rest)])

    def _outgoing(self, output: Any, bad_rows: list[Any] | None) -> Any:
        outputs = self._model.output_schema
        if bad_rows is None:
            columns = output.columns + [pyarrow.nulls(len(output), t) for t in self._incoming.types]
        else:
            columns = [pyarrow.nulls(len(bad_rows[0]), kind) for kind in outputs.types] + bad_rows
        fields = [field.with_name(f"out{i}") for i, field in enumerate(outputs)]
        schema = pyarrow.schema([f.with_nullable(True) for f in [*fields, *self._incoming]])
        return pyarrow.RecordBatch.from_arrays(columns, schema=schema)


def _one(value: str | None, kind: Any) -> Any:
    return pyarrow.nulls(1, kind) if value is None else pyarrow.array([value], kind)
