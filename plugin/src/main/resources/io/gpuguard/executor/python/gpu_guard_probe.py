"""Asks the shim's watchers whether the contexts of a worker and its children are dead."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import threading
import time

from gpu_guard_start import HOME, tell_executor, watched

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


def wait_for_answers() -> dict[str, int]:
    """A watcher is SILENT if its probe is blocked and the CUDA driver has no error log."""
    answers = ask_all()
    started = told = time.monotonic()
    while SETTINGS["endsWorkers"] and SILENT in answers.values() and max(answers.values()) <= 0:
        if 0 < SETTINGS["stallMillis"] <= 1000 * (time.monotonic() - started):
            tell_executor("hung", "")  # The executor now ends this worker.
        elif time.monotonic() >= told:
            tell_executor("blocked", "")
            told = time.monotonic() + SETTINGS["timeoutMillis"] / 1000
        time.sleep(0.02)
        answers = ask_all()
    return answers


def verify() -> None:
    for name, answer in wait_for_answers().items():
        if answer > 0 and SETTINGS["endsWorkers"]:
            raise DeadGpuContext(
                f"spark-gpu-guard found the CUDA context of process {name.split('.')[1]} dead"
                f" (error {answer}), so the task's results can't be trusted"
            )
        elif answer == GONE and os.getpid() == int(name.split(".")[0]):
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
