"""Finds the bad rows of a partition, however they fail. It knows nothing of Spark or of processes.

A batch whose call has failed is run in pieces, down to single rows. An exception costs little, so
the pieces are halves. Any other failure costs a load of the model, so the pieces have about the
square root of the batch's size, and a piece that fails is run row by row. A row that faults then
does so four times: in its batch, in its piece, and twice alone.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from typing import TYPE_CHECKING, Any

from gpu_guard._failures import Failure, Fault, MapBatchesError, NoRowToBlame, Raised, TimedOut

FAILURES_ALONE = 2
TRIES_OF_A_GOOD_ROW = 3
# With this many rows tried and none that succeeds, the bug is in the code or the GPU.
ROWS_TO_FIND_A_GOOD_ONE = 11


@dataclasses.dataclass
class BadRow:
    row: Any
    failure: Failure


if TYPE_CHECKING:
    from typing import Protocol  # Spark 3.3 runs on Python 3.7, which lacks it.

    from gpu_guard._batch_size import BatchSize

    class Model(Protocol):
        # A row that has succeeded on this GPU in this task or an earlier one.
        good_row: Any
        size: BatchSize

        def run(self, rows: Any, hurried: bool = False, by_itself: bool = False) -> Any:
            """Returns the function's output, or raises Failure.

            A hurried call times out sooner. Rows by themselves don't get their batch's dtypes.
            """

    class Findings(Protocol):
        def bad_row(self, bad: BadRow) -> None: ...

        def rows_succeeded_after(self, failure: Failure, size_that_worked: int | None) -> None:
            """The size is None if the very same call has since succeeded."""


class Search:
    """Goes through one partition. Rows are like a range: they can be sliced, and hold positions."""

    def __init__(
        self,
        model: Model,
        findings: Findings,
        max_bad_rows: int,
        batch_size: int | None = None,
        good_row: Any = None,
    ) -> None:
        self._users_good_row = good_row
        self._model = model
        self._findings = findings
        self._max_bad_rows = max_bad_rows
        self._batch_size = batch_size
        self._batch: Any = None
        # In the order of the input. A BadRow here is provisional until its place is settled.
        self._results: list[Any] = []
        self._unsettled: list[int] = []
        self._bad_rows = 0
        self._is_flaky = False
        self._failed_alone: dict[int, Failure] = {}
        # Of the failed call that is being searched: the failures that no row explains, each with
        # whether it was chance, and the largest piece that has succeeded.
        self._unexplained: list[tuple[Failure, bool]] = []
        self._largest_piece = 0

    def results_of(self, batch: Any) -> list[Any]:
        """The function's outputs and the bad rows, in order. All wait until a row succeeds."""
        self._batch = batch
        self._run_in_pieces(batch, self._batch_size or len(batch), depth=0)
        if self._good_row is None:
            return []
        self._settle()
        results, self._results = self._results, []
        return results

    def finish(self) -> None:
        if self._unsettled:
            raise self._no_row_succeeds()

    @property
    def _good_row(self) -> Any:
        """The user's comes first, because another may have succeeded without using the GPU."""
        return self._users_good_row or self._model.good_row

    def _call(self, rows: Any, hurried: bool = False, by_itself: bool = False) -> Any:
        output = self._model.run(rows, hurried, by_itself)
        self._model.good_row = rows[:1]
        self._model.size.succeeded(len(rows))
        self._largest_piece = max(self._largest_piece, len(rows))
        return output

    def _run_in_pieces(self, rows: Any, size: int, depth: int, hurried: bool = False) -> None:
        done = 0
        while done < len(rows):
            piece = rows[done : done + min(size, self._model.size.limit)]
            done += len(piece)
            try:
                self._results.append(self._call(piece, hurried))
                continue
            except Failure as error:
                failure = error
            if depth == 0:
                self._unexplained, self._largest_piece = [], 0
            self._search(piece, failure, depth)
            if depth == 0 and self._unexplained:
                failure, was_chance = self._unexplained[0]
                size_that_worked = None if was_chance else self._largest_piece
                self._findings.rows_succeeded_after(failure, size_that_worked)

    def _search(self, rows: Any, failure: Failure, depth: int) -> None:
        if len(rows) == 1:
            # At the top, the failure was in a process that may have been at work for hours.
            self._run_alone(BadRow(rows, failure), FAILURES_ALONE - min(depth, 1))
            return
        if not failure.costs_a_load:
            size = (len(rows) + 1) // 2
            if self._good_row is None:
                self._find_a_good_row(give_up=False)
        else:
            size = round(math.sqrt(len(rows))) if depth == 0 else 1
        causes = self._causes_found()
        # Only a row's last try needs the whole time-out.
        self._run_in_pieces(rows, size, depth + 1, hurried=isinstance(failure, TimedOut))
        if self._causes_found() == causes:
            self._unexplained.append((failure, self._was_chance(rows, failure, size)))

    def _was_chance(self, rows: Any, failure: Failure, size_of_pieces: int) -> bool:
        """A chance fault counts against the GPU, so for a fault the same call is made again."""
        failed_calls = 1
        if isinstance(failure, Fault):
            try:
                self._call(rows)
                return True
            except Failure:
                failed_calls += 1
        for _ in range(failed_calls):
            self._model.size.failed(len(rows), size_of_pieces)
        return False

    def _causes_found(self) -> int:
        return self._bad_rows + len(self._unsettled) + len(self._unexplained)

    def _retried(self, suspect: BadRow, tries: int) -> Any:
        """The row's output if it succeeds in that many tries, and else the suspect."""
        for _ in range(tries):
            try:
                output = self._call(suspect.row)
            except Failure as failure:
                suspect.failure = failure
            else:
                self._is_flaky = True
                return output
        if isinstance(suspect.failure, Raised):
            # Another row's null may have made floats of this row's integers.
            with contextlib.suppress(Failure):
                return self._call(suspect.row, by_itself=True)
        _fail_unless_it_may_be_bad(suspect)
        return suspect

    def _run_alone(self, suspect: BadRow, tries: int) -> None:
        self._results.append(self._retried(suspect, tries))
        if self._results[-1] is not suspect:
            self._unexplained.append((suspect.failure, True))
            return
        self._unsettled.append(len(self._results) - 1)
        too_many = self._bad_rows + len(self._unsettled) > self._max_bad_rows
        if self._good_row is None:
            self._failed_alone[suspect.row[0]] = suspect.failure
            if too_many or len(self._unsettled) > 1:
                self._find_a_good_row(give_up=too_many)
        if self._good_row is not None:
            self._check_a_good_row()
            if too_many:
                self._settle()

    def _find_a_good_row(self, give_up: bool) -> None:
        """From the batch's end backwards, in long steps, because bad rows often lie together."""
        step = max(1, len(self._batch) // ROWS_TO_FIND_A_GOOD_ONE)
        for index in range(len(self._batch) - 1, -1, -step):
            row = self._batch[index : index + 1]
            if len(self._failed_alone) >= ROWS_TO_FIND_A_GOOD_ONE:
                break
            if row[0] not in self._failed_alone:
                try:
                    self._call(row, by_itself=True)
                    return
                except Failure as failure:
                    self._failed_alone[row[0]] = failure
                _fail_unless_it_may_be_bad(BadRow(row, self._failed_alone[row[0]]))
        if give_up or len(self._failed_alone) >= ROWS_TO_FIND_A_GOOD_ONE:
            raise self._no_row_succeeds()

    def _no_row_succeeds(self) -> NoRowToBlame:
        count = len(self._failed_alone)
        tried = f"each of the {count} rows" if count > 1 else "the one row"
        return NoRowToBlame(
            f"{tried} that it tried fails alone, and no row has succeeded. The function may have a"
            " bug that hits every row. If the rows themselves are bad, pass good_row, a row that is"
            " known to work",
            list(self._failed_alone.values())[-1],
        )

    def _check_a_good_row(self) -> None:
        for attempt in range(1, TRIES_OF_A_GOOD_ROW + 1):
            try:
                self._model.run(self._good_row, by_itself=True)
                return
            except Failure as failure:
                self._is_flaky = True
                if attempt == TRIES_OF_A_GOOD_ROW:
                    why = (
                        "good_row fails too. Check that row and the function"
                        if self._users_good_row
                        else "a row that had succeeded on this GPU now fails alone too"
                    )
                    raise NoRowToBlame(why, failure) from None

    def _settle(self) -> None:
        """At a batch's end, because only then is it known whether other failures were chance."""
        for place in self._unsettled:
            suspect = self._results[place]
            self._check_a_good_row()
            if self._is_flaky:
                self._results[place] = self._retried(suspect, suspect.failure.more_tries_when_flaky)
                self._check_a_good_row()
            if self._results[place] is not suspect:
                self._findings.rows_succeeded_after(suspect.failure, None)
                continue
            self._bad_rows += 1
            self._findings.bad_row(suspect)
            if self._bad_rows > self._max_bad_rows:
                raise MapBatchesError(
                    f"map_batches found {self._bad_rows} bad rows in the first {suspect.row[0] + 1}"
                    f" rows of this partition, and max_bad_rows is {self._max_bad_rows}."
                    " Raise it if that many are to be expected.",
                    suspect.failure,
                )
        self._unsettled.clear()


def _fail_unless_it_may_be_bad(suspect: BadRow) -> None:
    if not suspect.failure.may_make_a_row_bad:
        raise MapBatchesError(
            f"The function given to map_batches raises {suspect.failure.summary} on row"
            f" {suspect.row[0]} of this partition, counted from 0. To set such rows aside, add"
            " that type to bad_row_errors.",
            suspect.failure,
        )
