"""Tells the executor which line of Python made a CUDA call that is being held.

The shim runs this by its path, inside that call, so it works in any Python and imports none of the
plugin's modules. It sets PROCESS, FUNCTION and CODE first.
"""

import json
import os
import sys
import traceback

GIVEN = globals()
MAX_FRAMES = 40


def report() -> None:
    # The first three frames are this function, this file and the shim's command.
    frames = list(reversed(traceback.extract_stack()))[3:][:MAX_FRAMES]
    message = "{FUNCTION} failed with code {CODE}".format(**GIVEN)
    lines = ['File "{}", line {}, in {}: {}'.format(*frame) for frame in frames]  # noqa: UP032
    pyspark = sys.modules.get("pyspark")
    task = pyspark.TaskContext.get() if pyspark else None
    word = {
        "heldIn": GIVEN["FUNCTION"],
        "taskId": task.taskAttemptId() if task else None,
        "exception": {
            "type": "FailedCudaCall",
            "message": message,
            "stack": "\n".join([message + " (most recent call first)", *lines]),
        },
    }
    inbox = os.environ["SPARK_GPU_GUARD_HOME"] + "/inbox/"
    name = GIVEN["PROCESS"] + ".held"
    with open(inbox + "." + name, "w") as out:
        json.dump(word, out)
    os.rename(inbox + "." + name, inbox + name)


report()
