"""Python runs this at start, because the executor has put this directory on PYTHONPATH.

Any Python that a task starts gets here, however old, so this file uses no newer syntax.
"""

import os
import sys


def run_the_next_sitecustomize():
    # type: () -> None
    """The one that this hides, such as Debian's or the user's own."""
    here = os.path.dirname(__file__)
    ours = sys.modules.pop(__name__)
    place = sys.path.index(here)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.path.insert(place, here)
        sys.modules.setdefault(__name__, ours)


try:
    run_the_next_sitecustomize()
finally:
    if sys.hexversion >= 0x03070000:
        __import__("gpu_guard_start").start()
