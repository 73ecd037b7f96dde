"""Runs composed workloads on stock Spark and with the plugin, and reads the data back.

With FAULTS set it covers every pair of choices, with the CUDA driver's error log and without.
"""

import collections
import os
import random
import threading
import time
import unittest
import uuid

import composed
import simulated
from composed import Choices
from harness import NO_LOG, OnCluster, until

FAULTS = int(os.environ.get("FAULTS", 0))
SEED = int(os.environ.get("SEED", 1))
RIGHT = list(range(composed.ROWS))
DRAIN_SECONDS = 30
CPU_ONLY = "neighbour's, CPU only"


def cases():
    chance = random.Random(SEED)
    known = [
        Choices("jvm", sink="foreachPartition", call="in foreachBatch", fault=CPU_ONLY),
        Choices("jvm", sink="parquet"),
    ]
    if not FAULTS:
        return [*known, composed.random_choices(chance)]
    return [
        *known,
        Choices("jvm", sink="foreachPartition", call="beside another action", fault=CPU_ONLY),
        Choices("jvm", sink="mapPartitions and count", fault=CPU_ONLY),
        *composed.covering_every_pair(chance),
    ]


class WithTheLog(OnCluster):
    has_log = True
    settings = {
        "spark.master": "local-cluster[1,4,1024]",
        "spark.executor.extraClassPath": os.environ["TEST_CLASSES"],
        "spark.gpuGuard.drain.timeout": f"{DRAIN_SECONDS}s",
    }

    def neighbour(self, choices, mark):
        until(lambda: os.path.exists(mark + ".at work"))
        faulty = composed.rows(self.spark, choices._replace(sink="collect"), mark, 1, 1, 0)
        try:
            faulty.collect()
        except Exception:
            simulated.first(mark + ".neighbour failed")

    def outcome(self, choices):
        mark = str(self.directory / str(uuid.uuid4()))
        own = choices.fault == "own"
        neighbour = threading.Thread(target=self.neighbour, args=(choices, mark))
        if not own:
            neighbour.start()
        rows = composed.rows(
            self.spark,
            choices,
            mark,
            faults_at=25 if own else None,
            uses_gpu=choices.fault != CPU_ONLY,
        )
        try:
            return sorted(
                composed.call(
                    choices.call,
                    self.spark,
                    mark,
                    lambda: composed.write(self.spark, rows, choices.sink, mark),
                )
            )
        except Exception as error:
            return str(error)
        finally:
            simulated.first(mark + ".at work")
            if not own:
                neighbour.join()
            simulated.first(mark + ".done")

    def assert_fine(self, choices, rows, incident):
        sends = choices.sink not in ("collect", "parquet")
        sends_its_errors = (
            sends and choices.on_error in ("ignores", "writes NULL") and choices.fault != CPU_ONLY
        )
        if not self.has_log and sends_its_errors and choices.where != "jvm":
            # The one limit of such a driver. Stock Spark sends the same rows, in silence.
            self.assertIn("jobsThatMayHaveSentWrongRows", incident)
            return
        self.assertIsInstance(rows, list, rows)
        self.assertEqual(sorted(set(rows)), RIGHT)
        if rows != RIGHT:
            every_task_stops = incident["halted"] and (
                choices.where == "server" or not self.has_log
            )
            met_it = choices.fault == "own" or (choices.fault, choices.where) == (
                "neighbour's",
                "jvm",
            )
            self.assertTrue(sends and (met_it or every_task_stops), f"{len(rows)} rows were sent")
            self.assertIn("jobsThatMayHaveSentRowsTwice", incident)

    def test_no_value_is_wrong_or_missing_and_no_limit_runs_out(self):
        self.register_the_jvms_step()
        guarded = []
        for choices in cases():
            with self.subTest(choices):
                self.setUp()
                started = time.monotonic()
                guarded.append(self.outcome(choices))
                until(self.incidents)
                executor = self.incidents()[0]["halted"] and self.incidents()[0]["executorId"]
                until(lambda executor=executor: executor not in self.executor_ids())
                self.assertLess(time.monotonic() - started, DRAIN_SECONDS, "a limit ran out")
                until(
                    lambda: self.metric("executors.noContext") + self.metric("executors.watching")
                )
                (incident,) = self.incidents()
                self.assert_fine(choices, guarded[-1], incident)
        if FAULTS:
            self.count_beside_stock_spark(guarded)

    def count_beside_stock_spark(self, guarded):
        def word(rows):
            if isinstance(rows, str) or rows == RIGHT:
                return "right" if rows == RIGHT else "failed"
            return "sent rows twice" if sorted(set(rows)) == RIGHT else "wrong values"

        self.spark.stop()
        self.start_application({"spark.plugins": "", "spark.python.worker.reuse": "false"})
        self.register_the_jvms_step()
        counts = collections.Counter()
        for choices, rows in zip(cases(), guarded):
            counts[f"stock {word(self.outcome(choices))}, plugin {word(rows)}"] += 1
            self.spark.sql("select on_gpu(id, 'reset') from range(1)").collect()
        print(f"Comparison, seed {SEED}: {dict(counts)}")


@unittest.skipIf(not FAULTS, "only in the long form")
class WithNoLog(WithTheLog):
    has_log = False
    settings = {**WithTheLog.settings, **NO_LOG}
