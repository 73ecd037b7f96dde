"""What the owner of an unchanged job is told when it fails or gets stuck."""

# Slow: bin/check leaves this module out of CI.

import os
import pathlib
import re
import shutil
import threading
import time

import gpu_guard
import simulated
from harness import OnCluster, until
from models import model
from pyspark.sql.functions import pandas_udf, udf

RUNBOOK = pathlib.Path(__file__).parents[4] / "docs/runbook.md"


class OnTwoGpus(OnCluster):
    gpus = 2

    @classmethod
    def more_settings(cls):
        shutil.copy(
            pathlib.Path(os.environ["SIMULATED_CUDA"]).with_name("libnvidia-ml.so.1"), cls.directory
        )
        return {
            "spark.locality.wait": "0",
            "spark.executorEnv.LD_LIBRARY_PATH": str(cls.directory),
            "spark.executorEnv.SIMULATED_NVML_DIR": str(cls.directory),
            "spark.gpuGuard.stall.timeout": "3s",
            "spark.gpuGuard.stall.action": "warn",
            "spark.sql.files.minPartitionNum": "1",
            "spark.sql.execution.arrow.maxRecordsPerBatch": "250",
        }

    def setUp(self):
        super().setUp()
        until(lambda: self.metric("executors.noContext") == 2)

    def six_files_in_one_partition(self):
        """Spark reads the largest first. File N has the 1,000 ids from 1,000 times N."""
        folder = pathlib.Path(self.mark)
        folder.mkdir()
        for number in range(6):
            rows = "".join(f"{1000 * number + row:0{12 - number}}\n" for row in range(1000))
            (folder / f"part-{number:05}").write_text(rows)
        return self.spark.read.csv(str(folder), "id long")

    def test_a_partition_that_keeps_faulting_is_named_with_its_files_and_rows(self):
        def score(values):
            if 4900 in (values.values if hasattr(values, "values") else [values]):
                simulated.kill()
            return simulated.compute(values)

        for make, rows in ((udf, (4900, 4999)), (pandas_udf, (4750, 4999))):
            self.setUp()
            with self.subTest(make.__name__):
                with self.assertRaises(Exception) as failure:
                    self.six_files_in_one_partition().select(make(score, "long")("id")).collect()
                incidents = self.incidents()
                error = str(failure.exception)
                self.assertRegex(
                    "\n".join(error.splitlines()[:10]),
                    "partition 0, which faulted alone.*\n"
                    r"  Card or code: the code.*\(700\) came 4 times, on 2 GPUs.\n"
                    "  Code: File .*simulated.py.* in compute.*\n"
                    f"  Data: partition 0 of stage .*, rows {rows[0]} to {rows[1]}.*\n"
                    "  Output: .*none came from a dead context.\n"
                    "  Next: To name the kernel.*map_batches",
                )
                self.assertRegex(error, f"(?s)part-00004.*{incidents[-1]['id']}.*in score")
                self.assertNotRegex(error, "pyspark/worker.py|gpu_guard_")
                self.assertEqual({i["gpu"]["address"] for i in incidents}, {"0", "1"})
                for (task,) in (incident["tasks"] for incident in incidents):
                    self.assertEqual((task["firstRow"], task["lastRow"]), rows)
                    self.assertNotIn("inputFile", task)
                    self.assertRegex(" ".join(task["inputFiles"]), "part-00004")
        self.assertNotIn("may be unrelated", self.driver_log())

    def test_the_runbooks_recipes_save_those_rows_or_that_partition(self):
        inputs = self.spark.range(0, 50_000, 1, 5)
        for language, frame, rows in (
            ("python", inputs, range(34_750, 35_000)),
            # Through Py4J, the Java statement is Python too.
            ("java", inputs._jdf, range(30_000, 40_000)),
        ):
            (recipe,) = re.findall(
                f"```{language}\n([^`]*one-partition[^`]*)```", RUNBOOK.read_text()
            )
            saved = f"{self.mark}.{language}"
            exec(recipe.replace("hdfs:///tmp/one-partition", saved), {"inputs": frame})
            self.assertEqual(self.spark.read.parquet(saved).collect(), [(i,) for i in rows])

    def test_a_job_that_uses_map_batches_is_not_told_to(self):
        load = model(self.mark, lambda _: True)
        with self.assertRaises(Exception) as failure:
            gpu_guard.map_batches(self.spark.range(0, 1, 1, 1), load, "id long, twice long").count()
        self.assertRegex(str(failure.exception), "Next: .*pass good_row")
        self.assertNotRegex(str(failure.exception), "sets them aside|sys.path")

    def test_a_worker_that_would_abort_on_its_dead_context_has_its_code_on_record(self):
        mark = self.mark

        def work(_):
            if simulated.first(mark):
                simulated.kill(716)
            if simulated.driver().cuCtxSynchronize():
                os.abort()

        self.sc.range(0, 1, 1, 1).foreach(work)
        (incident,) = self.incidents()
        self.assertEqual((incident["cudaCode"], incident["blame"]["target"]), (716, "application"))

    def test_a_task_that_retries_for_ever_gets_a_warning_with_its_stack(self):
        mark = self.mark

        def keep_retrying(value):
            tries = simulated.compute(0)
            while value and not os.path.exists(mark):
                tries += 1
                time.sleep(0.01)

        def let_it_end():
            try:
                until(lambda: "polling for ever" in self.driver_log())
            finally:
                simulated.first(mark)

        self.sc.range(0, 2, 1, 2).foreach(simulated.compute)
        threading.Thread(target=let_it_end).start()
        self.sc.range(0, 2, 1, 2).foreach(keep_retrying)
        self.assertRegex(self.driver_log(), "(?s)polling for ever.*partition 1.*in keep_retrying")
        self.assertEqual(self.incidents(), [])

    def test_one_warning_names_the_worker_that_holds_the_memory(self):
        directory, mark = self.directory, self.mark
        self.addCleanup(lambda: [file.unlink() for file in directory.glob("?.memory_*")])

        def work(_):
            simulated.compute(0)
            (directory / f"{simulated.my_gpu()}.memory_used").write_text(str(16 << 30))
            (directory / f"{simulated.my_gpu()}.memory_holder").write_text(str(os.getppid()))
            if simulated.first(mark) or simulated.first(mark + "2"):
                raise MemoryError

        self.sc.range(0, 1, 1, 1).foreach(work)
        until(lambda: "nearly full" in self.driver_log())
        (warning,) = re.findall("nearly full.*", self.driver_log())
        self.assertRegex(
            warning, r"16,383 MiB by process \d+, a child of this executor; 1 MiB by process 1,"
        )


class WithAMissingGpu(OnCluster):
    gpus = 2

    @classmethod
    def more_settings(cls):
        (cls.directory / "0.absent").write_text("3")  # Of four.
        return OnTwoGpus.more_settings.__func__(cls)

    def test_workers_that_open_another_device_do_not_excuse_it(self):
        until(lambda: self.metric("executors.noContext") == 2)

        def work(value):
            assigned = simulated.my_gpu()
            simulated.driver(device=0)
            if assigned == 1:
                raise RuntimeError("invalid device ordinal")
            time.sleep(0.4)  # Long enough for all of Spark's attempts to land on the other GPU.
            return value

        self.assertEqual(self.sc.range(0, 12, 1, 12).map(work).sum(), 66)
        (quarantine,) = self.records("quarantines", 1)
        self.assertEqual(quarantine["gpu"]["address"], "1")
        self.assertIn("is missing", quarantine["reason"])
        self.assertNotIn("was not using the GPU", self.driver_log())
