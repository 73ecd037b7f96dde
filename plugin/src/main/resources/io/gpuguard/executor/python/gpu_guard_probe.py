"""Asks CUDA whether this process's contexts are dead.

The calls are the shim's and the codes come from the executor, so both are the JVM probe's own.
"""

from __future__ import annotations

import ctypes
import functools
import shutil
import tempfile
import threading
from typing import Any, Callable, NamedTuple

TEXT_SIZE = 96


class Dead(NamedTuple):
    """A dead context. CUDA names its GPU only if it is a primary one."""

    code: int
    gpu: dict[str, str]
    never_started: bool = False


class Probe:
    def __init__(self, library: str, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.blocked: threading.Thread | None = None
        self.has_context = False
        # Loaded from native.dir, which the operator has seen to it is not mounted noexec.
        with tempfile.NamedTemporaryFile(suffix=".so", dir=settings["nativeDir"]) as copy:
            shutil.copyfile(library, copy.name)
            self.shim = ctypes.CDLL(copy.name)
        self.shim.cuda_may_be_loaded.restype = ctypes.c_bool
        self.shim.cuda_device_text.restype = ctypes.c_bool
        self.shim.cuda_own_context.restype = ctypes.c_void_p

    def check(self) -> Dead | None:
        """Looks at the primary contexts, and at the calling thread's."""
        if not self.shim.cuda_may_be_loaded():
            return None
        dead = self.within_timeout(self.primary_contexts)
        # Only now is the driver known to answer.
        own = None if dead or self.blocked else self.shim.cuda_own_context()
        if own:
            self.has_context = True
            return self.within_timeout(functools.partial(self.other_context, own))
        return dead

    def why_not_started(self) -> Dead | None:
        """Only for a task that has failed. With no GPU assigned there are no codes to look for."""

        def ask() -> Dead | None:
            code = self.shim.cuda_start_error()
            return Dead(code, {}, True) if code in self.settings["startCodes"] else None

        wanted = self.settings["startCodes"] and self.shim.cuda_may_be_loaded()
        return self.within_timeout(ask) if wanted else None

    def within_timeout(self, look: Callable[[], Dead | None]) -> Dead | None:
        """A blocked probe gives no verdict, and delays this worker only once."""
        if self.blocked and self.blocked.is_alive():
            return None
        found: list[Dead | None] = []
        thread = threading.Thread(target=lambda: found.append(look()), daemon=True)
        thread.start()
        thread.join(self.settings["timeoutMillis"] / 1000)
        self.blocked = None if found else thread
        return found[0] if found else None

    def primary_contexts(self) -> Dead | None:
        for ordinal in range(self.shim.cuda_device_count()):
            code = self.sticky_code(functools.partial(self.shim.cuda_call_in_primary, ordinal))
            if code:
                return Dead(code, self.identity(ordinal))
        return None

    def other_context(self, context: int) -> Dead | None:
        code = self.sticky_code(functools.partial(self.shim.cuda_call_in, ctypes.c_void_p(context)))
        return Dead(code, {}) if code else None

    def sticky_code(self, call: Callable[[int], int]) -> int:
        sticky = self.settings["stickyCodes"]
        for step in self.settings["steps"]:
            code = call(step)
            self.has_context |= code >= 0
            if code in sticky:
                return code if call(self.settings["confirmingStep"]) in sticky else 0
        return 0

    def identity(self, ordinal: int) -> dict[str, str]:
        text = ctypes.create_string_buffer(TEXT_SIZE + 1)
        return {
            name: text.value.decode(errors="replace")
            for name, which in self.settings["texts"].items()
            if self.shim.cuda_device_text(ordinal, which, text, TEXT_SIZE)
        }
