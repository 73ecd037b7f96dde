"""Models for map_batches. This module runs in the workers."""

import os

import pandas
import simulated


def model(mark, faults=lambda ids: False, fault=simulated.kill):
    """Each load adds its process's id to the file. An error would become -1."""

    def load():
        simulated.driver()
        with open(mark, "a") as loads:
            print(os.getpid(), file=loads)

        def run(batch):
            if faults(set(batch["id"])):
                fault()
            code = simulated.driver().cuCtxSynchronize()
            return pandas.DataFrame({"id": batch["id"], "twice": -1 if code else 2 * batch["id"]})

        return run

    return load
