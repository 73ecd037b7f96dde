"""Concurrent Python jobs with known answers, while contexts die at random. Set FAULTS and SEED."""

# Slow: bin/check leaves this module out of CI.

import os
import pathlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from operator import add

import children
import pandas as pd
import simulated
from harness import OnCluster, until

ROWS = 120


def in_the_worker(values, mark):
    return [simulated.swallowing(value, mark) for value in values]


class Chaos:
    """A fault goes to whichever process next computes for its job, once its mark is gone."""

    settings = {"spark.master": "local-cluster[2,2,1024]"}

    def jobs(self, way, mark):
        def compute(values):
            values = list(values)
            return [
                -1000 if v is None else v
                for half in (values[:9], values[9:])
                for v in way(half, mark)
            ]

        rdd = self.sc.range(0, ROWS, 1, 4).mapPartitions(compute)
        frame = self.spark.range(0, ROWS, 1, 4).mapInPandas(
            lambda batches: (pd.DataFrame({"id": compute(b.id.tolist())}) for b in batches),
            "id long",
        )

        def write():
            frame.write.mode("overwrite").parquet(mark + ".table")
            return [row.id for row in self.spark.read.parquet(mark + ".table").collect()]

        def cached():
            return (
                rdd.cache().filter(lambda v: v < 50).union(rdd.filter(lambda v: v >= 50)).collect()
            )

        def shuffled():
            return rdd.map(lambda v: (v, 1)).reduceByKey(add, 3).keys().collect()

        return [write, cached, shuffled, lambda: [row.id for row in frame.repartition(2).collect()]]

    def test_no_wrong_answer_and_one_incident_for_each_dead_context(self):
        seed, faults = int(os.environ.get("SEED", 1)), int(os.environ.get("FAULTS", 6))
        dice = random.Random(seed)

        def run(number, way, kind, delay):
            mark = f"{self.mark}.{number}"
            simulated.first(mark)
            with ThreadPoolExecutor(1) as pool:
                answer = pool.submit(self.jobs(way, mark)[kind])
                time.sleep(delay)
                os.remove(mark)
                self.assertCountEqual(answer.result(300), range(ROWS), (seed, way, kind))
            return os.path.exists(mark) and int(pathlib.Path(mark).read_text())

        dead, jobs = [], 0
        with ThreadPoolExecutor(3) as pool:
            while len(dead) < faults:
                ways = dice.choices(self.ways, k=3)
                runs = [
                    pool.submit(run, jobs + i, way, dice.randrange(4), dice.random() * 0.8)
                    for i, way in enumerate(ways)
                ]
                jobs += len(runs)
                dead += filter(None, (one.result() for one in runs))
        until(lambda: len(self.incidents()) >= len(dead))
        named = [
            i["pythonWorker"].get("childPid", i["pythonWorker"]["pid"]) for i in self.incidents()
        ]
        self.assertCountEqual(named, dead)
        self.assertEqual(self.executor_ids(), ["0", "1"])
        print(
            f"\nChaos on PySpark {self.sc.version}, seed {seed}: {len(dead)} faults in {jobs} jobs"
        )


class InWorkersAndSpawnedChildren(Chaos, OnCluster):
    ways = [in_the_worker, children.spawned_pool, children.grandchild, children.engine]


class InForkedChildren(Chaos, OnCluster):
    """Apart, because CUDA can't be used in a fork of a worker that has started it."""

    ways = [children.forked_pool, children.bare_fork]
