"""Notices that a file which make_function read has since changed, so that its model is stale."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

NO_MODELS = (sys.prefix + "/lib/", "/proc/", "/sys/", "/dev/")


class ModelFiles:
    def __init__(self) -> None:
        self._is_loading = False
        self._versions: dict[str, Any] = {}

    @contextlib.contextmanager
    def noting_reads(self) -> Iterator[None]:
        if sys.version_info >= (3, 8):
            sys.addaudithook(self._hear)
        self._is_loading = True
        yield
        self._is_loading = False
        self._versions = {path: _version_of(path) for path in list(self._versions)}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_loading and event == "open" and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if arguments[2] & os.O_ACCMODE == os.O_RDONLY and not path.startswith(NO_MODELS):
                self._versions[path] = None

    def have_changed(self) -> bool:
        return any(_version_of(path) != version for path, version in self._versions.items())


def _version_of(path: str) -> Any:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # A directory changes whenever anyone writes a file to it.
    return os.path.isfile(path) and (status.st_mtime_ns, status.st_size)
