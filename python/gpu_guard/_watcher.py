"""All that Python asks of the plugin: the shim's functions on this executor's process records.

for_python.c is the other side. Where the plugin is off, each function here does nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import traceback
from ctypes import c_bool, c_char_p, c_longlong
from typing import Any

NO_TASK = -1
FAMILY_VARIABLE = "SPARK_GPU_GUARD_FAMILY"
REPORT_MILLIS = 10_000
MAX_FRAMES = 40
MAX_TEXT = 16_000


@functools.lru_cache(maxsize=None)
def shim() -> Any:
    """None with the plugin off."""
    home = os.environ.get("SPARK_GPU_GUARD_HOME")
    if not home or not os.path.exists(home + "/records"):
        return None
    library = ctypes.CDLL(home + "/libgpuguard.so")
    for name in ("become_a_worker", "serial", "new_batch"):
        getattr(library, "python_" + name).restype = c_longlong
    library.python_open.restype = library.python_check.restype = c_bool
    library.python_show_task.argtypes = (c_longlong, c_longlong, c_longlong, c_bool)
    library.python_fault_of_batch.argtypes = (c_longlong, c_bool, ctypes.POINTER(c_bool))
    library.python_report_a_finding.argtypes = (c_char_p, c_longlong)
    return library if library.python_open(os.fsencode(home)) else None


@functools.lru_cache(maxsize=None)
def settings() -> Any:
    with open(os.environ["SPARK_GPU_GUARD_HOME"] + "/settings.json", encoding="utf-8") as file:
        return json.load(file)


def verify() -> None:
    """Returns only if what this worker and its children have computed so far can be trusted.

    Call it before sending results anywhere by hand. If a context is dead, the plugin ends the
    worker here, and the task runs again in a new one. It does nothing where CUDA was never started,
    on the driver, under action=log, or with the plugin off.
    """
    if shim():
        shim().python_check(False, True)


class Task:
    """What a worker's record says of its task. A crash of the worker doesn't lose it."""

    id = NO_TASK

    def begin(self, task_id: int) -> None:
        self.id = task_id
        self.show_rows(NO_TASK, NO_TASK)

    def show_rows(self, first: int, last: int, waits_for_a_batch: bool = False) -> None:
        if shim():
            shim().python_show_task(self.id, first, last, waits_for_a_batch)


TASK = Task()


def leave_detail(failure: BaseException, with_its_message: bool = True) -> None:
    """For the incident that may follow. Nothing depends on it."""
    serial = shim() and shim().python_serial()
    if not serial:
        return
    kind = type(failure)
    # The innermost frames, which come last, say the most.
    stack = traceback.format_tb(failure.__traceback__, -MAX_FRAMES)
    if with_its_message:
        stack += traceback.format_exception_only(kind, failure)
    exception = {
        "type": f"{kind.__module__}.{kind.__qualname__}".replace("builtins.", ""),
        "message": str(failure)[:MAX_TEXT] if with_its_message else "",
        "stack": ("Traceback (most recent call last):\n" + "".join(stack))[:MAX_TEXT],
    }
    path = f"{os.environ['SPARK_GPU_GUARD_HOME']}/{serial}.detail"
    with contextlib.suppress(OSError), open(path, "w") as file:
        json.dump({"exception": exception}, file)


def new_batch() -> int:
    """Numbers one child of map_batches and its descendants, whose faults the worker handles."""
    return int(shim().python_new_batch()) if shim() else 0


def enter_batch(batch: int) -> None:
    """Call in that child, before it starts CUDA."""
    if batch:
        worker = os.environ.get(FAMILY_VARIABLE, "-1").partition(".")[0]
        os.environ[FAMILY_VARIABLE] = f"{worker}.{batch}"


def fault_of_batch(batch: int, ends: bool = False) -> tuple[int, bool]:
    """Its code (0 for no fault, -1 if unknown), and whether its stack has come."""
    is_described = c_bool()
    code = shim().python_fault_of_batch(batch, ends, is_described) if batch else 0
    return code, is_described.value


def incident_id(name: str) -> str | None:
    return f"{settings()['applicationId']}-{name}" if shim() else None


def report(**finding: Any) -> None:
    """Returns when the executor has it. BatchFindings.java has the fields."""
    if shim():
        shim().python_report_a_finding(json.dumps(finding).encode(), REPORT_MILLIS)
