"""gpu_guard.map_batches on real executors. The driver imports the package from the plugin's jar."""

import datetime
import decimal
import json
import os
import pathlib
import random
import signal
import subprocess
import threading
import time

import gpu_guard
import simulated
from harness import NO_LOG, OnCluster, OnConnect, has_ended, until
from models import model

SCHEMA = "id long, twice long"


class MapsBatches:
    def numbers(self, rows=1000, partitions=1):
        return self.spark.range(0, rows, 1, partitions)

    def loads(self):
        return [int(pid) for pid in pathlib.Path(self.mark).read_text().split()]

    def assert_sets_aside(self, bad, load, rows=1000):
        result = gpu_guard.map_batches(self.numbers(rows), load, SCHEMA).collect()
        self.assertEqual(
            [(row.id, row.twice, row._bad_row and row._bad_row.row.id) for row in result],
            [(None, None, i) if i in bad else (i, 2 * i, None) for i in range(rows)],
        )
        return [row._bad_row for row in result if row._bad_row]

    def test_a_bad_row_costs_that_row_and_four_loads(self):
        load = model(self.mark, lambda ids: 7777 in ids)
        (bad,) = self.assert_sets_aside({7777}, load, rows=10_000)
        self.assertIn("CUDA_ERROR_ILLEGAL_ADDRESS (700)", bad.error)
        self.assertEqual(len(self.loads()), 1 + 4)
        self.assert_incidents_of([bad])

    def assert_incidents_of(self, bad_rows):
        incidents = self.incidents()
        self.assertEqual([i["id"] for i in incidents], [bad.incident for bad in bad_rows])
        self.assertEqual([i["badRow"] for i in incidents], [bad.row.id for bad in bad_rows])
        self.assertEqual({i["tasks"][0]["attempt"] for i in incidents}, {0})


class WithTheLog(MapsBatches, OnCluster):
    def test_random_bad_rows_chance_faults_and_batch_sizes(self):
        self.addCleanup(self.spark.conf.unset, "spark.sql.execution.arrow.maxRecordsPerBatch")
        for seed, size in enumerate([1, 7, 100]):
            rng, mark = random.Random(seed), f"{self.mark}.{seed}"
            bad, unlucky = set(rng.sample(range(200), 2)), rng.randrange(200)
            self.spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", size)

            def load(bad=bad, unlucky=unlucky, mark=mark):
                def run(batch):
                    ids = set(batch["id"])
                    if ids & bad or (unlucky in ids and simulated.first(mark)):
                        simulated.kill()
                    simulated.compute(0)
                    return batch.loc[batch.index.repeat(batch["id"] % 3)]

                return run

            result = gpu_guard.map_batches(self.numbers(200), load, "id long").collect()
            self.assertEqual(
                [-1 - row._bad_row.row.id if row._bad_row else row.id for row in result],
                [out for i in range(200) for out in ([-1 - i] if i in bad else [i] * (i % 3))],
            )

    def test_a_chance_fault_costs_no_row_and_no_attempt_and_is_on_record(self):
        mark = self.mark + ".once"
        self.assert_sets_aside((), model(self.mark, lambda _: simulated.first(mark)))
        (incident,) = self.incidents()
        self.assertTrue(incident["pythonWorker"]["forgiven"])
        self.assertEqual((incident["cudaCode"], incident["tasks"][0]["attempt"]), (700, 0))
        self.assertRegex(incident["exception"]["stack"], "in run")

    def test_a_crash_is_like_a_fault(self):
        for crash in (os.abort, lambda: os.kill(os.getpid(), signal.SIGSEGV)):
            self.setUp()
            bad = self.assert_sets_aside({0}, model(self.mark, lambda ids: 0 in ids, crash))
            self.assertRegex(bad[0].error, "SIGABRT|SIGSEGV")
            self.assert_incidents_of(bad)

    def test_past_the_limit_the_job_fails_and_each_bad_row_is_still_one_incident(self):
        load = model(self.mark, lambda ids: ids & {1, 2})
        with self.assertRaisesRegex(Exception, "2 bad rows .* max_bad_rows is 1.*ILLEGAL_ADDRESS"):
            gpu_guard.map_batches(self.numbers(3), load, SCHEMA, max_bad_rows=1).collect()
        self.assertEqual([incident["badRow"] for incident in self.incidents()], [1, 2])
        until(lambda: "set aside 2 bad rows in stage" in self.driver_log())

    def test_a_bug_that_hits_every_row_fails_the_job_and_makes_no_bad_row(self):
        load = model(self.mark, lambda _: True)
        with self.assertRaisesRegex(Exception, "(?s)keeps killing.*hits every row"):
            gpu_guard.map_batches(self.numbers(10**6), load, SCHEMA, max_bad_rows=1000).collect()
        self.assertEqual([incident.get("badRow") for incident in self.incidents()], [None] * 4)
        self.assertLessEqual(len(self.loads()), 4 * 15)

    def test_a_killed_task_or_worker_leaves_no_child(self):
        for kill in (lambda _: self.sc.cancelAllJobs(), lambda pid: os.kill(pid, signal.SIGKILL)):
            self.setUp()
            mark = self.mark

            def hang(mark=mark):
                helper = subprocess.Popen(["sleep", "1000"])
                family = [
                    simulated.parent_of(os.getppid()),
                    os.getppid(),
                    os.getpid(),
                    helper.pid,
                ]
                pathlib.Path(mark + ".draft").write_text(" ".join(map(str, family)))
                os.rename(mark + ".draft", mark + ".family")
                simulated.block_with_the_gil()

            def family(mark=mark):
                until(lambda: os.path.exists(mark + ".family"))
                return [int(pid) for pid in pathlib.Path(mark + ".family").read_text().split()]

            threading.Thread(target=lambda kill=kill: kill(family()[0])).start()
            load = model(mark, lambda _, mark=mark: simulated.first(mark + ".once"), hang)
            try:
                self.assert_sets_aside((), load)
            except Exception as error:
                self.assertRegex(str(error), "cancel")
            until(lambda: all(map(has_ended, family())))
            self.assertEqual(self.incidents(), [])


class WithNoLog(MapsBatches, OnCluster):
    settings = NO_LOG

    def test_the_row_comes_back_whole_and_the_incident_has_none_of_its_values(self):
        schema = (
            "id long, `a.b` string, big long, at timestamp, day date, raw binary,"
            " price decimal(9,2), vector array<float>, extra map<string,int>"
        )
        at = datetime.datetime(2026, 3, 4, 5, 6, 7, 8)
        values = (at, at.date(), bytearray(b"\xff"), decimal.Decimal("1.25"), [0.5], {"k": 1})
        rows = [(0, "plain", None, *values), (1, "top secret", 2**60 + 1, *values)]
        frame = self.spark.createDataFrame(rows, schema).coalesce(1)
        self.spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        self.addCleanup(self.spark.conf.unset, "spark.sql.session.timeZone")

        def run(batch):
            if 1 in set(batch["id"]):
                simulated.kill()
                raise ValueError(batch["a.b"].iloc[-1])
            return batch.assign(
                seen=repr([type(value) for value in batch.iloc[0, 3:]]) + str(batch["at"][0])
            )

        with_seen = schema + ", seen string"
        good, bad = gpu_guard.map_batches(frame, lambda: run, with_seen).collect()
        stock = frame.where("id = 0").toDF(*(name.replace(".", "") for name in frame.columns))
        stock = stock.mapInPandas(lambda bs: map(run, bs), with_seen.replace("a.b", "ab")).first()
        self.assertEqual(good[:-1], tuple(stock))
        self.assertEqual(tuple(bad._bad_row.row), rows[1])
        self.assertIn("ValueError: top secret", bad._bad_row.error)
        self.assertNotIn("top secret", json.dumps(self.incidents()) + self.driver_log())


class InATrial(MapsBatches, OnCluster):
    settings = {"spark.gpuGuard.action": "log"}


class WithThePluginOff(MapsBatches, OnCluster):
    settings = {"spark.plugins": ""}

    def setUp(self):
        self.mark = str(self.directory / self.id())
        self.sc.addPyFile(os.environ["PLUGIN_JAR"])

    def assert_incidents_of(self, bad_rows):
        self.assertEqual([bad.incident for bad in bad_rows], [None])
        self.sc.range(0, 1).foreach(lambda _: simulated.kill() or gpu_guard.verify())


class OnABrokenGpu(MapsBatches, OnCluster):
    gpus = 2
    settings = {"spark.locality.wait": "0"}
    test_a_bad_row_costs_that_row_and_four_loads = None

    def test_no_row_is_bad_and_the_tasks_go_elsewhere(self):
        until(lambda: self.metric("executors.noContext") == 2)
        load = model(self.mark, lambda _: simulated.my_gpu() == 0)
        result = gpu_guard.map_batches(self.numbers(6, 2), load, SCHEMA).collect()
        self.assertEqual([tuple(row) for row in result], [(i, 2 * i, None) for i in range(6)])
        self.assertEqual(
            {(i["gpu"]["address"], i.get("badRow")) for i in self.incidents()}, {("0", None)}
        )


class OnAFlakyGpu(MapsBatches, OnCluster):
    gpus = 2
    settings = {"spark.locality.wait": "0"}
    test_a_bad_row_costs_that_row_and_four_loads = None

    def test_faults_that_cost_no_task_still_get_the_gpu_quarantined(self):
        until(lambda: self.metric("executors.noContext") == 2)
        mark = self.mark

        def faults(ids):
            time.sleep(0.1)  # Work that takes long enough for both GPUs to get their share.
            return simulated.my_gpu() == 0 and simulated.first(f"{mark}.{min(ids)}")

        result = gpu_guard.map_batches(self.numbers(60, 60), model(mark, faults), SCHEMA).collect()
        self.assertEqual([tuple(row) for row in result], [(i, 2 * i, None) for i in range(60)])
        (quarantine,) = self.records("quarantines", 1)
        self.assertEqual(quarantine["gpu"]["address"], "0")
        self.assertEqual({i["tasks"][0]["attempt"] for i in self.incidents()}, {0})


class OnHealthyGpus(MapsBatches, OnCluster):
    gpus = 2
    test_a_bad_row_costs_that_row_and_four_loads = None

    def test_a_batch_that_is_too_large_for_any_gpu_counts_against_none(self):
        until(lambda: self.metric("executors.noContext") == 2)
        for run in range(8):
            load = model(f"{self.mark}.{run}", lambda ids: len(ids) > 2 and simulated.my_gpu() == 0)
            result = gpu_guard.map_batches(self.numbers(8, 2), load, SCHEMA)
            self.assertEqual([row.twice for row in result.collect()], list(range(0, 16, 2)))
        self.assertGreaterEqual(len(self.incidents()), 7)
        self.assertEqual(self.metric("quarantines"), 0)


class ThroughConnect(MapsBatches, OnConnect):
    def test_a_bug_that_faults_on_every_row_fails_the_query_with_its_cause(self):
        with self.assertRaisesRegex(Exception, "(?s)ILLEGAL_ADDRESS.*hits every row"):
            self.assert_sets_aside((), model(self.mark, lambda _: True), rows=2)

    def test_a_query_that_is_interrupted_leaves_no_child(self):
        mark = self.mark
        hang = lambda: simulated.first(mark + ".hung") and simulated.block_with_the_gil()  # noqa: E731

        def interrupt():
            until(lambda: os.path.exists(mark + ".hung"))
            self.spark.interruptAll()

        threading.Thread(target=interrupt).start()
        with self.assertRaisesRegex(Exception, "OPERATION_CANCELED"):
            self.assert_sets_aside((), model(mark, lambda _: True, hang))
        self.assert_ended(mark + ".hung")
        self.assertEqual(self.incidents(), [])
