"""Finds the rows of a batch that kill the GPU context. It knows nothing of Spark or of processes.

Each fault costs a load of the model, and a call that succeeds costs little. So a batch that has
faulted is not halved again and again. It is run in pieces of about its square root, and a piece
that faults is run row by row. A bad row then faults four times: in its batch, in its piece, and
twice alone.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Callable

FAULTS_ALONE = 2
# Once a row has faulted and then succeeded, two faults in a row could be chance as well.
FAULTS_ALONE_ON_A_FLAKY_GPU = 12
TRIES_OF_A_GOOD_ROW = 3
# With this many rows tried and none that succeeds, the bug is in the code or the GPU.
ROWS_TO_FIND_A_GOOD_ONE = 11
FIRST_PATIENCE = 8


class Fault(Exception):
    """The function's process has lost its context or crashed. The next call gets a new one."""

    def __init__(self, text: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(text)
        self.details = details or {}


class GpuIsUnusable(RuntimeError):
    """No row can be blamed for the faults, so the task fails and Spark runs it elsewhere."""

    def __init__(self, why: str, fault: Fault) -> None:
        super().__init__(f"map_batches can't blame a row: {why}. The last fault: {fault}")
        self.why = f"map_batches can't blame a row: {why}."
        self.fault = fault


class TooManyBadRows(RuntimeError):
    """A partition has more than max_bad_rows."""


if TYPE_CHECKING:
    from typing import Protocol  # Spark 3.3 runs on Python 3.7, which lacks it.

    class Model(Protocol):
        # A row that has succeeded on this GPU, in this task or an earlier one.
        good_row: Any

        def run(self, rows: Any) -> Any:
            """Returns the function's output, or raises Fault."""


@dataclasses.dataclass
class BadRow:
    row: Any
    position: int
    fault: Fault


class Search:
    """Goes through one partition. Rows are anything that has a length and can be sliced."""

    def __init__(
        self, model: Model, max_bad_rows: int, report: Callable[[Fault, int | None], None]
    ) -> None:
        """`report` gets each bad row's position, and None for a fault that no row explains."""
        self._model = model
        self._max_bad_rows = max_bad_rows
        self._report = report
        self._batch: Any = None
        self._batch_start = 0
        # In the order of the input. A BadRow here is provisional until its place is settled.
        self._results: list[Any] = []
        self._unsettled: list[int] = []
        self._bad_rows = 0
        self._is_flaky = False
        self._faulted_alone: set[int] = set()
        # Some functions fault on any large batch, so pieces shrink, and now and then grow again.
        self._largest_piece = 1 << 31
        self._patience = FIRST_PATIENCE
        self._successes = 0

    def results(self, batches: Iterable[Any]) -> Iterator[Any]:
        """The function's outputs and the bad rows, in order, with each input row in exactly one."""
        for self._batch in batches:
            self._run_in_pieces(self._batch, self._batch_start, len(self._batch), depth=0)
            self._batch_start += len(self._batch)
            if self._model.good_row is not None:
                self._settle()
                results, self._results = self._results, []
                yield from results
        if self._unsettled:
            raise self._no_row_succeeds()

    def _call(self, rows: Any) -> Any:
        output = self._model.run(rows)
        self._model.good_row = rows[:1]
        return output

    def _run_in_pieces(self, rows: Any, start: int, size: int, depth: int) -> None:
        done = 0
        while done < len(rows):
            piece = rows[done : done + min(size, self._largest_piece)]
            try:
                self._results.append(self._call(piece))
                self._note_success(len(piece))
            except Fault as fault:
                self._search(piece, start + done, fault, depth)
            done += len(piece)

    def _search(self, rows: Any, start: int, fault: Fault, depth: int) -> None:
        found_before = self._bad_rows + len(self._unsettled)
        if len(rows) == 1:
            # At the top, the fault was in a process that may have been at work for hours.
            self._run_alone(BadRow(rows, start, fault), FAULTS_ALONE - min(depth, 1))
        else:
            size = round(math.sqrt(len(rows))) if depth == 0 else 1
            self._run_in_pieces(rows, start, size, depth + 1)
        if self._bad_rows + len(self._unsettled) == found_before:
            self._largest_piece = max(1, min(self._largest_piece, len(rows) // 2))
            self._successes = 0
            if depth == 0:
                self._report(fault, None)

    def _note_success(self, rows: int) -> None:
        self._successes += rows == self._largest_piece
        if self._successes >= self._patience:
            self._largest_piece *= 2
            self._patience *= 2
            self._successes = 0

    def _retried(self, suspect: BadRow, tries: int) -> Any:
        """The row's output if it succeeds in that many tries, and else the suspect."""
        for _ in range(tries):
            try:
                output = self._call(suspect.row)
            except Fault as fault:
                suspect.fault = fault
            else:
                self._is_flaky = True
                return output
        return suspect

    def _run_alone(self, suspect: BadRow, tries: int) -> None:
        self._results.append(self._retried(suspect, tries))
        if self._results[-1] is not suspect:
            return
        self._unsettled.append(len(self._results) - 1)
        too_many = self._bad_rows + len(self._unsettled) > self._max_bad_rows
        if self._model.good_row is None:
            self._faulted_alone.add(suspect.position)
            if too_many or len(self._unsettled) > 1:
                self._find_a_good_row(give_up=too_many)
        if self._model.good_row is not None:
            self._check_the_gpu()
            if too_many:
                self._settle()

    def _find_a_good_row(self, give_up: bool) -> None:
        """From the batch's end backwards, in long steps, because bad rows often lie together."""
        step = max(1, len(self._batch) // ROWS_TO_FIND_A_GOOD_ONE)
        for index in range(len(self._batch) - 1, -1, -step):
            if len(self._faulted_alone) >= ROWS_TO_FIND_A_GOOD_ONE:
                break
            if self._batch_start + index not in self._faulted_alone:
                try:
                    self._call(self._batch[index : index + 1])
                    return
                except Fault:
                    self._faulted_alone.add(self._batch_start + index)
        if give_up or len(self._faulted_alone) >= ROWS_TO_FIND_A_GOOD_ONE:
            raise self._no_row_succeeds()

    def _no_row_succeeds(self) -> GpuIsUnusable:
        return GpuIsUnusable(
            f"each of the {len(self._faulted_alone)} rows that it tried faults alone, and no row"
            " has succeeded. Either the function has a bug that hits every row, or the GPU is bad",
            self._results[self._unsettled[-1]].fault,
        )

    def _check_the_gpu(self) -> None:
        for attempt in range(1, TRIES_OF_A_GOOD_ROW + 1):
            try:
                self._model.run(self._model.good_row)
                return
            except Fault as fault:
                self._is_flaky = True
                if attempt == TRIES_OF_A_GOOD_ROW:
                    why = "a row that had succeeded on this GPU now faults too"
                    raise GpuIsUnusable(why, fault) from None

    def _settle(self) -> None:
        """At a batch's end, because only then is it known whether its other faults were chance."""
        for place in self._unsettled:
            suspect = self._results[place]
            self._check_the_gpu()
            if self._is_flaky:
                tries = FAULTS_ALONE_ON_A_FLAKY_GPU - FAULTS_ALONE
                self._results[place] = self._retried(suspect, tries)
                self._check_the_gpu()
            is_bad = self._results[place] is suspect
            self._bad_rows += is_bad
            self._report(suspect.fault, suspect.position if is_bad else None)
            if self._bad_rows > self._max_bad_rows:
                raise TooManyBadRows(
                    f"map_batches found {self._bad_rows} bad rows in the first"
                    f" {suspect.position + 1} rows of this partition, and max_bad_rows is"
                    f" {self._max_bad_rows}. The last one's error: {suspect.fault}"
                )
        self._unsettled.clear()
