"""The messages between a worker and its child: a kind, a length, and that many bytes."""

from __future__ import annotations

import socket
import struct
from typing import Any

import pyarrow

TASK, LOAD, LAYOUT, BATCH, CALL, CALL_BY_ITSELF, END = b"t", b"l", b"y", b"b", b"c", b"i", b"e"
BEGUN, DONE, RAISED, DEAD = b"B", b"D", b"R", b"X"
STALE = b"stale"
HEADER = struct.Struct("!cq")


def send(link: socket.socket, kind: bytes, payload: Any) -> None:
    link.sendall(HEADER.pack(kind, len(payload)))
    if len(payload):
        link.sendall(payload)


def receive(link: socket.socket) -> tuple[bytes, memoryview]:
    kind, length = HEADER.unpack(_read(link, HEADER.size))
    return kind, _read(link, length)


def _read(link: socket.socket, length: int) -> memoryview:
    # Unlike a bytearray, Arrow's memory is neither zeroed nor mapped anew for each batch.
    rest = data = memoryview(pyarrow.allocate_buffer(length)).cast("B")
    while rest:
        count = link.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data


def to_bytes(batch: Any) -> Any:
    return batch.serialize()


def to_batch(data: memoryview, schema: Any) -> Any:
    return pyarrow.ipc.read_record_batch(pyarrow.py_buffer(data), schema)
