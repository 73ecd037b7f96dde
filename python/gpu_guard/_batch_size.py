"""Learns the most rows that a function takes in one call."""

from __future__ import annotations

UNLIMITED = 1 << 31
FIRST_PATIENCE = 4


class BatchSize:
    """Hears of each call that succeeded, and of each failed call that no row explains.

    One such failure may be chance, or two rows that don't go together. So the limit falls only
    after a second one, with no success of that size between the two. It rises again ever more
    slowly, and never past a size that has worked.
    """

    def __init__(self) -> None:
        self.limit = UNLIMITED
        self._largest_success = 0
        # The last failure's number of rows, and the size of the pieces that then succeeded.
        self._in_doubt: tuple[int, int] | None = None
        self._successes = 0
        self._patience = FIRST_PATIENCE

    def succeeded(self, rows: int) -> None:
        self._largest_success = max(self._largest_success, rows)
        if self._in_doubt and rows >= self._in_doubt[0]:
            self._in_doubt = None
        self._successes += rows == self.limit
        if self._successes >= self._patience:
            self.limit = max(self.limit, min(2 * self.limit, self._largest_success))
            self._successes = 0

    def failed(self, rows: int, size_of_pieces: int) -> None:
        if self._in_doubt is None:
            self._in_doubt = rows, size_of_pieces
            return
        worked = max(size_of_pieces, self._in_doubt[1])
        # That single rows succeed says little about how many would.
        self.limit = min(self.limit, worked if worked > 1 else max(1, rows // 2))
        self._in_doubt = None
        self._successes = 0
        self._patience *= 2
