"""Counts the rows that a worker is given, so that an incident can say which it was working on."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any, Callable

# SQL sends a plain UDF 100 rows at a time. Counting smaller batches would be a cost for each row.
SMALLEST_COUNTED = 10
MAX_UNANSWERED = 10_000


class Rows:
    """The rows from the oldest batch that has had no answer to the last batch that was read."""

    def __init__(self, show: Callable[[int, int], None]) -> None:
        self._show = show
        self._read = 0
        self._unanswered: collections.deque[int] = collections.deque()
        self._counting_pickles = False

    def begin_task(self) -> None:
        self._read = 0
        self._unanswered.clear()
        self._counting_pickles = False

    def answered(self) -> None:
        if self._unanswered:
            self._unanswered.popleft()

    def _counted(self, batches: Any, are_answered: bool) -> Iterator[Any]:
        for batch in batches:
            if are_answered and len(self._unanswered) < MAX_UNANSWERED:
                self._unanswered.append(self._read)
            first = self._unanswered[0] if self._unanswered else self._read
            self._read += len(batch)
            self._show(first, self._read - 1)
            yield batch

    def counting_arrow(self, load: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(load)
        def counted(serializer: Any, *arguments: Any) -> Any:
            return self._counted(load(serializer, *arguments), are_answered=True)

        return counted

    def counting_pickles(self, load: Callable[..., Any]) -> Callable[..., Any]:
        """Only a task's first such stream is its input. PySpark reads spills the same way."""

        @functools.wraps(load)
        def counted(serializer: Any, stream: Any) -> Any:
            is_input, self._counting_pickles = not self._counting_pickles, True
            if is_input and serializer.batchSize >= SMALLEST_COUNTED:
                return self._counted(load(serializer, stream), are_answered=False)
            return load(serializer, stream)

        return counted
