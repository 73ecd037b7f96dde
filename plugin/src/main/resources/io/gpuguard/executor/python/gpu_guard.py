"""The one call that a task's own Python may make. Import it inside the task."""

import gpu_guard_probe

__all__ = ["verify"]


def verify() -> None:
    """Returns only if what this worker and its children have computed so far can be trusted.

    Call it before sending results anywhere by hand. If a context is dead it raises, and the task
    runs again in a new worker. It does nothing where CUDA was never started, or under action=log.
    """
    gpu_guard_probe.verify()
