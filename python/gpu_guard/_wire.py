"""The messages between a worker and its child: a kind, a length, and that many bytes."""

from __future__ import annotations

import socket
import struct
from typing import Any

import pyarrow

TASK, LOAD, BATCH, END = b"t", b"l", b"b", b"e"
DONE, RAISED, DEAD = b"D", b"R", b"X"
HEADER = struct.Struct("!cq")


def send(link: socket.socket, kind: bytes, payload: Any) -> None:
    link.sendall(HEADER.pack(kind, len(payload)))
    if len(payload):
        link.sendall(payload)


def receive(link: socket.socket) -> tuple[bytes, bytearray]:
    kind, length = HEADER.unpack(_read(link, HEADER.size))
    return kind, _read(link, length)


def _read(link: socket.socket, length: int) -> bytearray:
    data = bytearray(length)
    rest = memoryview(data)
    while rest:
        count = link.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data


def to_bytes(batch: Any) -> Any:
    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return sink.getvalue()


def to_batch(data: bytearray) -> Any:
    return pyarrow.ipc.open_stream(pyarrow.py_buffer(data)).read_next_batch()
