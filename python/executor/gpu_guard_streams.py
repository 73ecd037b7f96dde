"""Puts a check before pickled rows leave a worker, at a cost for each buffer and none for a row."""

from __future__ import annotations

import copy
import functools
import os
import struct
from collections.abc import Iterable
from types import ModuleType, SimpleNamespace
from typing import Any, Callable


def check_pickles(serializers: ModuleType, check: Callable[[], None]) -> None:

    pickles = serializers.CPickleSerializer
    pickles.dump_stream = buffering_frames(check)
    batches = serializers.AutoBatchedSerializer
    batches.dump_stream = checking_each_batch(batches.dump_stream, check)


def buffering_frames(check: Callable[[], None]) -> Callable[..., None]:
    """A UDTF writes a frame for each row. These wait here as they would in the worker's stream."""
    limit = int(os.environ.get("SPARK_BUFFER_SIZE", 65536))
    length = struct.Struct("!i").pack

    def dump_stream(self: Any, iterator: Iterable[Any], stream: Any) -> None:
        frames = bytearray()

        def hand_on() -> None:
            if frames:
                whole = bytes(frames)
                frames.clear()
                check()
                stream.write(whole)

        dumps = self.dumps
        try:
            for item in iterator:
                frame = dumps(item)
                if len(frame) >= 1 << 31:
                    raise ValueError("can not serialize object larger than 2G")
                frames += length(len(frame))
                if len(frame) >= limit:
                    # It is not copied, however large it is.
                    hand_on()
                    stream.write(frame)
                else:
                    frames += frame
                    if len(frames) >= limit:
                        hand_on()
        finally:
            # A query with a limit may need no more than the rows that came before an exception.
            hand_on()

    return dump_stream


def checking_each_batch(
    dump_stream: Callable[..., None], check: Callable[[], None]
) -> Callable[..., None]:
    """These batches grow until each fills a buffer."""

    @functools.wraps(dump_stream)
    def dump_checked(self: Any, iterator: Iterable[Any], stream: Any) -> None:
        def dumps(batch: Any) -> Any:
            check()
            return self.serializer.dumps(batch)

        checked = copy.copy(self)
        checked.serializer = SimpleNamespace(dumps=dumps)
        dump_stream(checked, iterator, stream)

    return dump_checked
