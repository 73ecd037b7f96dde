"""All that this package asks of the plugin. Where the plugin is off, each function does nothing.

The plugin's watcher in a process tells of a dead context through a file in the executor's inbox.
The files of a map_batches child have names that the executor passes over. The worker reads them,
and tells the executor only what the search has made of the faults.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpu_guard._search import Fault

# The executor has each Python process import this module as it starts.
_process: Any = sys.modules.get("gpu_guard_start")
STACK_SECONDS = 0.5
REPORT_SECONDS = 10


def verify() -> None:
    """Returns only if what this worker and its children have computed so far can be trusted.

    Call it before sending results anywhere by hand. If a context is dead it raises, and the task
    runs again in a new worker. It does nothing where CUDA was never started, on the driver, under
    action=log, or with the plugin off.
    """
    if _process:
        _probe().verify()


def _probe() -> Any:
    return importlib.import_module("gpu_guard_probe")


def report_to_the_worker() -> None:
    """Call in the child, before it starts CUDA."""
    if _process:
        os.environ[_process.FAMILY_VARIABLE] = f"-{os.getpid()}"


def probe() -> int:
    """In the child: the code of a dead context there or in a process that it started, or else 0."""
    return max([0, *_probe().wait_for_answers().values()]) if _process else 0


def _files_of(child: int, folder: str) -> list[str]:
    path = f"{_process.HOME}/{folder}/"
    with contextlib.suppress(OSError):
        return [path + name for name in os.listdir(path) if name.startswith(f"-{child}.")]
    return []


def finds_dead(child: int) -> bool:
    """Hands the child's other messages on to the executor, as the worker's own."""
    files = _files_of(child, "inbox") if _process else []
    for file in files:
        if not file.endswith((".dead", ".held", ".crash", ".works")):
            folder, name = file.rsplit("/", 1)
            os.rename(file, f"{folder}/{_process.worker_id()}.{name.partition('.')[2]}")
    return any(file.endswith(".dead") for file in files)


def _read(child: int, kind: str) -> str:
    for file in _files_of(child, "inbox") if _process else []:
        if file.endswith(kind):
            with open(file, encoding="utf-8", errors="replace") as message:
                return message.read()
    return ""


def word_of(child: int, was_held: bool) -> dict[str, Any]:
    """What the watcher has said of the child's fault. A held call's stack comes a moment later."""
    note = _read(child, ".dead") or _read(child, ".crash")
    fields = dict(line.partition("=")[::2] for line in note.splitlines())
    deadline = time.monotonic() + STACK_SECONDS
    while was_held and fields.get("code") and time.monotonic() < deadline:
        held = _read(child, ".held")
        if held:
            word = json.loads(held)
            return {"note": note, "code": int(fields["code"]), **word["exception"], "message": ""}
        time.sleep(0.005)
    return {"note": note, "code": int(fields.get("code", 0))}


def forget(child: int) -> None:
    for folder in ("inbox", "watched") if _process else ():
        for file in _files_of(child, folder):
            with contextlib.suppress(OSError):
                os.remove(file)


def incident_id(name: str) -> str | None:
    return f"{_probe().SETTINGS['applicationId']}-{name}" if _process else None


def report(
    fault: Fault,
    outcome: str,
    bad_row: int | None = None,
    incident: str | None = None,
    task_goes_on: bool = True,
) -> None:
    """Returns when the executor has made the incident, which needs the task to be running."""
    if not _process:
        return
    details = fault.details
    message = {
        "note": "{}\ncode={code}\nsignal={signal}\n".format(
            details["note"], code=details["code"], signal=details.get("signal", 0)
        ),
        "process": details["pid"],
        "forgiven": task_goes_on,
        "badRow": bad_row,
        "incidentId": incident,
        "exception": {
            "type": details.get("type", "map_batches"),
            "message": outcome,
            "stack": details.get("stack", ""),
        },
    }
    file = _process.tell_executor("caught", json.dumps(message))
    deadline = time.monotonic() + REPORT_SECONDS
    while os.path.exists(file) and time.monotonic() < deadline:
        time.sleep(0.01)
