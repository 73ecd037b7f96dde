"""Tells the executor what one task's search has found. BatchFindings.java is the other end."""

from __future__ import annotations

import hashlib
import sys
from typing import Any

from gpu_guard import _watcher
from gpu_guard._failures import Failure, Fault
from gpu_guard._search import BadRow


class Findings:
    def __init__(self, call_id: str, model_id: str, task: Any) -> None:
        self._model_id = model_id
        # The same in each attempt and each action, so that a bad row is counted once.
        micro_batch = task.getLocalProperty("streaming.sql.batchId")
        self._partition_id = f"{call_id} {micro_batch} {task.partitionId()}"
        self._bad_rows = self._bad_rows_told = 0
        self._has_warned = False

    def incident_of(self, bad: BadRow) -> str | None:
        if not isinstance(bad.failure, Fault):
            return None
        # The call's id is random and is stored nowhere, so the digest gives no value away.
        values = [str(column[bad.row.start :][:1]) for column in bad.row.batch.columns]
        return _watcher.incident_id(
            "badrow-" + digest(f"{self._partition_id} {bad.row[0]} {values}")
        )

    def bad_row(self, bad: BadRow) -> None:
        self._bad_rows += 1
        if isinstance(bad.failure, Fault):
            outcome, incident = "One row keeps faulting.", self.incident_of(bad)
            report_a_fault(bad.failure, outcome, badRow=bad.row[0], incidentId=incident)

    def rows_succeeded_after(self, failure: Failure, size_that_worked: int | None) -> None:
        if isinstance(failure, Fault):
            outcome = "The rows succeeded when they were run again."
            report_a_fault(failure, outcome, batchSize=size_that_worked)
        if size_that_worked and not self._has_warned:
            self._has_warned = True
            warning = (
                f"A call of the function given to map_batches failed ({failure.summary[:200]}), and"
                f" its rows succeeded in smaller calls. batch_size={size_that_worked} worked."
            )
            if _watcher.shim():
                _watcher.report(note={"id": self._model_id, "warning": warning})
            else:
                print(warning, file=sys.stderr)

    def tell_the_count(self) -> None:
        if self._bad_rows > self._bad_rows_told:
            self._bad_rows_told = self._bad_rows
            _watcher.report(note={"id": digest(self._partition_id), "badRows": self._bad_rows})


def report_a_fault(fault: Fault, outcome: str, **more: Any) -> None:
    _watcher.report(**{"taskGoesOn": True, "outcome": outcome, **fault.for_the_incident, **more})


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:16]
