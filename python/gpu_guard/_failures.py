"""How a call of the user's function can fail, and how map_batches then fails a task."""

from __future__ import annotations

from typing import Any


class Failure(Exception):
    """One call has failed. The text may quote a row, and `summary` never does."""

    # How often more a row must fail alone to be bad, once rows fail by chance.
    more_tries_when_flaky = 10
    costs_a_load = True
    may_make_a_row_bad = True

    def __init__(self, summary: str, message: str = "") -> None:
        super().__init__(summary + message)
        self.summary = summary


class Fault(Failure):
    """The function's process has lost its context, crashed or been killed."""

    def __init__(self, summary: str, message: str = "", **for_the_incident: Any) -> None:
        super().__init__(summary, message)
        self.for_the_incident = for_the_incident


class TimedOut(Failure):
    more_tries_when_flaky = 1


class Raised(Failure):
    costs_a_load = False

    def __init__(self, type_name: str, message: str, traceback: str, is_listed: bool) -> None:
        super().__init__(type_name, f": {message}")
        self.traceback = traceback
        self.may_make_a_row_bad = is_listed


class MapBatchesError(RuntimeError):
    """Fails the task, with the traceback of the function's last exception."""

    def __init__(self, why: str, failure: Failure) -> None:
        last = f"\n{failure.traceback}" if isinstance(failure, Raised) else f" {failure}"
        super().__init__(f"{why} The last error:{last}")
        self.why = why
        self.failure = failure


class NoRowToBlame(MapBatchesError):
    """The code or the GPU is at fault. Spark runs the task again, perhaps on another GPU."""

    def __init__(self, why: str, failure: Failure) -> None:
        super().__init__(f"map_batches can't blame a row: {why}.", failure)
