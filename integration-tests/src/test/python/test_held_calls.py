"""Tasks ignore CUDA's errors and never call verify(). Only the driver's error log can help."""

import ctypes
import pathlib
import subprocess
import sys

import children
import simulated
from harness import OnCluster

NO_TIMER = {"spark.gpuGuard.watchdog.interval": "0"}


def sent_by_foreach(test, compute):
    """Returns the distinct rows that reached a file, which stands for an outside system."""
    sink = pathlib.Path(test.mark + ".sink")

    def send(value):
        row = compute(value)
        with sink.open("a") as out:
            print(row, file=out)

    test.sc.range(0, 20, 1, 2).foreach(send)
    return set(sink.read_text().split())


RIGHT = {str(value) for value in range(20)}


class InAWorker(OnCluster):
    settings = NO_TIMER

    def test_the_incident_has_the_function_and_the_line(self):
        mark = self.mark
        self.assertEqual(sent_by_foreach(self, lambda v: simulated.swallowing(v, mark)), RIGHT)
        incident = self.assert_one_worker_ended()
        self.assertEqual(incident["detectedBy"], "driver_log")
        self.assertRegex(incident["cudaFunction"], "^cu")
        self.assertRegex(incident["exception"]["stack"], "(?s)in compute.*in send: row = compute")
        self.assertTrue(incident["tasks"][0]["reporter"])
        self.assertNotIn("jobsThatMayHaveSentWrongRows", incident)

    def test_the_jobs_error_shows_the_line(self):
        def always_faults(value):
            simulated.kill()
            return simulated.compute(value)

        with self.assertRaisesRegex(Exception, "(?s)ILLEGAL_ADDRESS.*in always_faults"):
            self.sc.range(0, 1, 1, 1).map(always_faults).collect()

    def test_a_context_that_is_pushed_and_popped(self):
        mark = self.mark

        def in_its_own_context(value):
            cuda, context = simulated.driver(), ctypes.c_void_p()
            cuda.cuCtxCreate_v4(ctypes.byref(context), None, 0, 0)
            if simulated.first(mark):
                cuda.simulated_control(simulated.KILL, 700)
            code = cuda.cuCtxSynchronize()
            cuda.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
            cuda.cuCtxDestroy_v2(context)
            return None if code else value

        self.assertEqual(sent_by_foreach(self, in_its_own_context), RIGHT)
        self.assert_one_worker_ended()


FAULTING_CHILD = (
    "import os, simulated; simulated.kill(); simulated.driver().cuCtxSynchronize(); os.abort()"
)


class InAChild(OnCluster):
    settings = NO_TIMER

    def test_every_way_of_starting_a_child(self):
        for way in children.WAYS:
            with self.subTest(way.__name__):
                self.setUp()
                mark = self.mark
                rows = self.sc.range(0, 20, 1, 2).mapPartitions(
                    lambda values, way=way, mark=mark: way(list(values), mark)
                )
                self.assertEqual(rows.collect(), list(range(20)))
                (incident,) = self.incidents()
                self.assertEqual(incident["pythonWorker"]["childPid"], self.assert_ended(mark))
                self.assertEqual(incident["detectedBy"], "driver_log")

    def test_an_engine_whose_death_becomes_blanks_never_gives_a_wrong_sum(self):
        def blanks(_):
            command = [sys.executable, "-c", FAULTING_CHILD]
            engine = subprocess.Popen(command, stdout=subprocess.PIPE)
            answer = engine.stdout.readline()
            return int(answer) if engine.poll() is None and answer else 0

        with self.assertRaisesRegex(Exception, "dead|ILLEGAL_ADDRESS"):
            self.sc.range(0, 1, 1, 1).map(blanks).sum()
        self.assertEqual(len(self.incidents()), 4)


class UnderPex(OnCluster):
    """PEX starts Python again without the executor's PYTHONPATH."""

    @classmethod
    def more_settings(cls):
        wrapper = cls.directory / "python"
        wrapper.write_text(
            "#!/bin/sh\n"
            'PYTHONPATH=$(echo "$PYTHONPATH" | tr : "\\n" | grep -v gpu-guard- | tr "\\n" :)\n'
            f'exec "{sys.executable}" "$@"\n'
        )
        wrapper.chmod(0o755)
        return NO_TIMER

    def setUp(self):
        super().setUp()
        self.sc.pythonExec = str(self.directory / "python")

    def test_the_worker_itself(self):
        mark = self.mark

        def compute(value):
            assert "gpu_guard_start" not in sys.modules
            return simulated.swallowing(value, mark)

        self.assertEqual(sent_by_foreach(self, compute), RIGHT)
        incident = self.assert_one_worker_ended()
        self.assertIn("in compute", incident["exception"]["stack"])
        self.assertEqual(len(incident["tasks"]), 1)

    def test_its_child(self):
        mark = self.mark
        self.assertEqual(sent_by_foreach(self, lambda v: children.engine([v], mark)[0]), RIGHT)
        self.assertEqual(len(self.incidents()), 1)
