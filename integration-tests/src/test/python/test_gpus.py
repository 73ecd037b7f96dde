"""The card or the code, where only Python workers use the GPUs. There is no NVML."""

# Slow: bin/check leaves this module out of CI.

import time

import simulated
from harness import OnCluster, until
from py4j.protocol import Py4JJavaError


class TwoGpus(OnCluster):
    gpus = 2
    settings = {"spark.locality.wait": "0"}

    def setUp(self):
        super().setUp()
        until(lambda: self.metric("executors.noContext") == 2)


class OneGpuIsBad:
    def test_the_job_finishes_and_the_gpu_is_quarantined(self):
        code = self.code

        def work(value):
            if simulated.my_gpu() == 0:
                (simulated.fail_to_start if code == 802 else simulated.kill)(code)
            # Work that lasts long enough for all of Spark's attempts to land on the bad GPU.
            time.sleep(0.4)
            return simulated.compute(value)

        self.assertEqual(self.sc.range(0, 12, 1, 12).map(work).sum(), 66)
        (quarantine,) = self.records("quarantines", 1)
        self.assertEqual(quarantine["gpu"]["address"], "0")
        self.assertEqual(quarantine["onSuspicion"], code != 214)
        self.assertEqual(self.incidents()[0]["cudaCode"], code)
        self.assertEqual(self.executor_ids(), ["0", "1"])


class EccErrors(OneGpuIsBad, TwoGpus):
    code = 214


class IllegalAddresses(OneGpuIsBad, TwoGpus):
    code = 700


class CudaCannotStart(OneGpuIsBad, TwoGpus):
    code = 802


class OnePartitionIsBad(TwoGpus):
    def test_the_job_fails_and_no_executor_is_lost(self):
        def work(value):
            if value == 3:
                simulated.kill()
            return simulated.compute(value)

        with self.assertRaisesRegex(Py4JJavaError, "stage 0, partition 3.* keeps killing"):
            self.sc.range(0, 6, 1, 6).map(work).sum()
        self.assertEqual([i["tasks"][0]["partition"] for i in self.incidents()], [3] * 4)
        self.assertEqual(self.executor_ids(), ["0", "1"])
        self.assertEqual(self.metric("quarantines"), 0)


class WorkersIgnoreTheirAssignment(TwoGpus):
    def test_a_gpu_that_nothing_touched_is_not_quarantined(self):
        def work(value):
            assigned = simulated.my_gpu()
            simulated.driver(device=0)
            if assigned == 1:
                raise MemoryError("CUDA out of memory")
            time.sleep(0.4)
            return value

        self.assertEqual(self.sc.range(0, 12, 1, 12).map(work).sum(), 66)
        self.assertEqual(self.metric("quarantines"), 0)
        self.assertRegex(self.driver_log(), "assigned GPU 1, and used GPU-51000000-")


class InATrial(OnCluster):
    settings = {"spark.gpuGuard.action": "log"}

    def test_the_incident_says_that_the_workers_gpu_worked_again(self):
        def work(_):
            simulated.kill()
            simulated.driver().cuCtxSynchronize()
            simulated.kill(code=0)

        self.sc.range(0, 1, 1, 1).foreach(work)
        expected = {"jobsFailed": [], "jobsSucceeded": [0], "gpuWorkedAgain": True}
        until(lambda: self.records(".", 1)[0].get("aftermath") == expected)
