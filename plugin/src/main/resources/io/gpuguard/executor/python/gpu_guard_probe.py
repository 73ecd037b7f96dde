"""Asks the shim's watchers whether the contexts of a worker and its children are dead."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import threading

from gpu_guard_start import HOME, watched

GONE, SILENT = -1, -2  # As in watcher.h.

SHIM = ctypes.CDLL(HOME + "/libgpuguard.so")
with open(HOME + "/settings.json", encoding="utf-8") as file:
    SETTINGS = json.load(file)


class DeadGpuContext(RuntimeError):
    """Fails a task that would otherwise have succeeded."""


def ask_all() -> dict[str, int]:
    """By the name of each process: a dead context's code, or 0, GONE or SILENT."""
    SHIM.watcher_start_if_loaded()
    return {name: SHIM.watcher_ask(name.encode()) for name in watched()}


def verify(task: str | None = None) -> None:
    """Without a task to note as unverified, it waits for a blocked probe."""
    answers = ask_all()
    while task is None and SETTINGS["endsWorkers"] and SILENT in answers.values():
        if max(answers.values()) > 0:
            break
        threading.Event().wait(0.02)
        answers = ask_all()
    for name, answer in answers.items():
        if answer > 0 and SETTINGS["endsWorkers"]:
            raise DeadGpuContext(
                f"spark-gpu-guard found the CUDA context of process {name.split('.')[1]} dead"
                f" (error {answer}), so the task's results can't be trusted"
            )
        elif answer == SILENT and task:
            with open(f"{HOME}/unverified/{name}", "a", encoding="utf-8") as noted:
                noted.write(task + "\n")
        elif answer == GONE and task:
            # If it crashed, the task has got over that.
            for path in (f"{HOME}/watched/{name}", f"{HOME}/inbox/{name}.crash"):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(path)


def why_not_started() -> int:
    """Only for a task that has failed. With no GPU assigned there are no codes to look for."""
    codes: list[int] = []
    if SETTINGS["startCodes"] and watched():
        thread = threading.Thread(target=lambda: codes.append(SHIM.cuda_start_error()), daemon=True)
        thread.start()
        thread.join(SETTINGS["timeoutMillis"] / 1000)
    return codes[0] if codes and codes[0] in SETTINGS["startCodes"] else 0


def leave() -> None:
    SHIM.watcher_start_if_loaded()
    SHIM.watcher_leave()
