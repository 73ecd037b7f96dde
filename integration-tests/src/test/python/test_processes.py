"""Contexts in a worker's children, and workers that hang, crash or lie idle."""

# Slow: bin/check leaves this module out of CI.

import ctypes
import inspect
import os
import pathlib
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import children
import simulated
from harness import NO_LOG, OnCluster, has_ended, until
from pyspark import BarrierTaskContext
from pyspark.sql.functions import expr, udf


def meet(directory, count):
    """Holds a task until this many workers are in one, and returns their ids."""
    os.makedirs(directory, exist_ok=True)
    pathlib.Path(directory, str(os.getpid())).touch()
    until(lambda: len(os.listdir(directory)) >= count)
    return [int(name) for name in os.listdir(directory)]


class ActsInOneTask(OnCluster):
    def once(self, act):
        mark = self.mark

        def work(value):
            if simulated.first(mark):
                act()
            return value

        self.assertEqual(self.sc.range(0, 4, 1, 1).map(work).sum(), 6)


class WithoutTheTimer(ActsInOneTask):
    settings = {"spark.gpuGuard.watchdog.interval": "0", **NO_LOG}

    def test_an_error_that_a_child_swallows(self):
        for way in children.WAYS:
            with self.subTest(way.__name__):
                self.setUp()
                mark, table = self.mark, self.mark + ".table"
                rows = self.sc.range(0, 400, 1, 4).mapPartitions(
                    lambda values, way=way, mark=mark: ((v,) for v in way(list(values), mark))
                )
                self.spark.createDataFrame(rows, "id long").write.parquet(table)
                written = [row.id for row in self.spark.read.parquet(table).collect()]
                self.assertCountEqual(written, range(400))
                (incident,) = self.incidents()
                self.assertEqual(incident["pythonWorker"]["childPid"], self.assert_ended(mark))
                self.assertIn("python", incident["pythonWorker"]["childCommand"])
                self.assertEqual(incident["cudaCode"], 700)

    def test_a_child_that_is_killed_when_it_has_answered(self):
        self.sc.range(0, 2, 1, 2).foreach(simulated.compute)
        mark = self.mark

        def ask_and_kill(value):
            answer = children.engine([value], mark)[0]
            children._engine.kill()
            children._engine = None
            return answer

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(ask_and_kill).collect(), [0])
        self.assertEqual(len(self.incidents()), 1)

    def test_os_exit_is_still_a_built_in_function(self):
        def describe(_):
            simulated.compute(0)
            holder = type("Holder", (), {"leave": os._exit})()
            same = holder.leave is os._exit is pickle.loads(pickle.dumps(os._exit))
            return same, repr(os._exit), str(inspect.signature(os._exit)), os._exit.__doc__

        self.assertEqual(
            self.sc.range(0, 1, 1, 1).map(describe).first(),
            (True, repr(os._exit), "(status)", os._exit.__doc__),
        )

    def test_verify_keeps_garbage_from_an_outside_system(self):
        mark, sink = self.mark, pathlib.Path(self.mark + ".sink")

        def send(values):
            import gpu_guard

            rows = children.engine(list(values), mark)
            gpu_guard.verify()
            with sink.open("a") as out:
                print(rows, file=out)

        self.sc.range(0, 3, 1, 1).foreachPartition(send)
        self.assertEqual(sink.read_text(), "[0, 1, 2]\n")
        self.assertEqual(len(self.incidents()), 1)

    def test_the_first_rows_of_an_rdd_that_is_read_no_further(self):
        mark = self.mark
        rows = self.sc.range(0, 500_000, 1, 1).map(lambda v: (simulated.swallowing(v, mark),))
        first = self.spark.createDataFrame(rows, "id long").head(3)
        self.assertEqual([row.id for row in first], [0, 1, 2])

    def test_a_library_aborts_on_a_dead_context(self):
        """The timer could find the dead context before the abort."""

        def abort():
            simulated.compute(0)
            import gpu_guard

            gpu_guard.verify()
            simulated.kill()
            os.abort()

        self.once(abort)
        (incident,) = self.incidents()
        self.assertEqual(incident["exit"]["signal"], "SIGABRT")
        self.assertEqual(incident["gpu"]["name"], "simulated GPU")
        self.assertEqual(len(incident["tasks"]), 1)

    def test_idle_workers_whose_contexts_die_get_no_task(self):
        mark = self.mark

        def arm(_):
            cuda = simulated.driver()

            def die_later():
                until(lambda: os.path.exists(mark))
                cuda.simulated_control(simulated.KILL, 700)
                meet(mark + ".dead", 1)

            threading.Thread(target=die_later, daemon=True).start()
            return meet(mark + ".armed", 2)

        doomed = self.sc.range(0, 2, 1, 2).map(arm).collect()[0]
        simulated.first(mark)
        until(lambda: os.path.exists(mark + ".dead") and len(os.listdir(mark + ".dead")) == 2)

        def attempt(_):
            from pyspark import TaskContext

            return TaskContext.get().attemptNumber()

        self.assertEqual(self.sc.range(0, 8, 1, 8).map(attempt).collect(), [0] * 8)
        self.assertEqual([i["tasks"] for i in self.incidents()], [[], []])
        until(lambda: all(map(has_ended, doomed)))


class WithTheTimer(ActsInOneTask):
    def test_a_context_dies_while_a_library_holds_the_gil(self):
        helper = self.mark + ".helper"

        def wait_in_a_collective():
            pathlib.Path(helper).write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            simulated.kill()
            simulated.block_with_the_gil()

        self.once(wait_in_a_collective)
        self.assertEqual(self.assert_one_worker_ended()["detectedBy"], "watchdog")
        self.assert_ended(helper)

    def test_the_same_in_a_child(self):
        code = "import simulated; simulated.kill(); simulated.block_with_the_gil()"
        self.once(lambda: subprocess.run([sys.executable, "-c", code]))
        (incident,) = self.incidents()
        until(lambda: has_ended(incident["pythonWorker"]["childPid"]))

    def test_the_memory_killer_makes_no_incident(self):
        self.once(lambda: simulated.compute(0) or os.kill(os.getpid(), signal.SIGKILL))
        self.assertEqual(self.incidents(), [])

    def test_a_child_whose_crash_the_task_gets_over_makes_none(self):
        code = "import os, simulated; simulated.compute(0); os.abort()"
        self.once(lambda: subprocess.run([sys.executable, "-c", code]))
        self.assertEqual(self.incidents(), [])

    def test_a_cancelled_task_makes_none(self):
        mark = self.mark

        def work(_):
            simulated.compute(0)
            simulated.first(mark)
            simulated.block_with_the_gil()

        def cancel():
            until(lambda: os.path.exists(mark))
            self.sc.cancelAllJobs()

        threading.Thread(target=cancel).start()
        with self.assertRaisesRegex(Exception, "cancel"):
            self.sc.range(0, 1, 1, 1).foreach(work)
        self.assert_ended(mark)
        self.assertEqual(self.sc.range(0, 2, 1, 2).sum(), 1)
        self.assertEqual(self.incidents(), [])


class BlockedProbeWithNoLog(OnCluster):
    settings = {
        "spark.gpuGuard.probe.timeout": "200ms",
        "spark.gpuGuard.stall.timeout": "3s",
        **NO_LOG,
    }

    def test_the_result_waits_until_the_worker_is_ended(self):
        mark = self.mark

        def hang(value):
            if simulated.first(mark):
                simulated.driver().simulated_control(simulated.HANG, 1)
                return -1
            return value

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(hang).collect(), [0])
        self.assertEqual([i["detectedBy"] for i in self.incidents()], ["hang"])
        self.assertIn("is keeping results waiting", self.driver_log())


class NeverAnyCuda(OnCluster):
    def test_an_abort_makes_no_incident_and_there_is_no_thread(self):
        mark = self.mark

        def threads(_):
            if simulated.first(mark):
                os.abort()
            code = "import os; print(len(os.listdir('/proc/self/task')))"
            return int(subprocess.check_output([sys.executable, "-c", code]))

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(threads).collect(), [1])
        self.assertEqual(self.incidents(), [])


class CrashNotices(OnCluster):
    def crash_after(self, code):
        """In a child, whose crash fails the task once."""
        mark = self.mark

        def work(_):
            if simulated.first(mark):
                imports = "import ctypes, faulthandler, os, simulated, gpu_guard"
                script = f"{imports}; {code}; gpu_guard.verify(); os.abort()"
                subprocess.run([sys.executable, "-c", script], check=True)

        self.sc.range(0, 1, 1, 1).foreach(work)
        return self.incidents()

    def test_none_where_cuda_was_loaded_and_never_started(self):
        code = "ctypes.CDLL(os.environ['SIMULATED_CUDA'])"
        self.assertEqual(self.crash_after(code), [])

    def test_one_after_the_faulthandler_has_come_and_gone(self):
        code = "faulthandler.enable(); simulated.compute(0); faulthandler.disable()"
        self.assertEqual([i["exit"]["signal"] for i in self.crash_after(code)], ["SIGABRT"])


class Stalls(OnCluster):
    settings = {
        "spark.gpuGuard.stall.timeout": "2s",
        "spark.gpuGuard.stall.action": "halt",
        "spark.task.maxFailures": "1",
        "spark.gpuGuard.maxIncidentsPerPartition": "4",
    }

    def setUp(self):
        super().setUp()
        self.sc.range(0, 2, 1, 2).foreach(simulated.compute)

    def test_a_worker_that_never_returns_is_ended_at_no_charge(self):
        mark = self.mark

        def start_cuda(value):
            if simulated.first(mark):
                simulated.block_with_the_gil()
            return value

        self.assertEqual(self.sc.range(0, 4, 1, 1).map(start_cuda).sum(), 6)
        (incident,) = self.incidents()
        self.assertRegex(incident["stall"], "(?s)Stuck: .*holding the interpreter's lock")
        if sys.version_info[:2] in [(3, 11), (3, 12)]:
            self.assertRegex(incident["stall"], "(?s) in block_with_the_gil.* in start_cuda")
        self.assert_ended(mark)
        self.assertEqual(self.executor_ids(), ["0"])

    def test_a_native_wait_that_would_go_on_if_interrupted_gives_no_result(self):
        mark = self.mark

        def wait(value):
            simulated.compute(0)
            if simulated.first(mark):
                ctypes.PyDLL(None).poll(None, 0, -1)
                return -1
            return value

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(wait).collect(), [0])
        self.assertEqual([i["detectedBy"] for i in self.incidents()], ["stall"])

    def test_running_loops_are_left_alone_and_keep_their_variables(self):
        def loop():
            end = time.monotonic() + 5
            while time.monotonic() < end:
                time.sleep(0.05)

        def work(on_a_pool):
            simulated.compute(0)
            exec("name = 7")
            with ThreadPoolExecutor(1) as pool:
                pool.submit(loop).result() if on_a_pool else loop()
            return locals().get("name", sys.version_info >= (3, 13) and 7)

        self.assertEqual(self.sc.parallelize([False, True], 2).map(work).collect(), [7, 7])
        self.assertEqual(self.incidents(), [])

    def test_a_worker_that_waits_for_slow_java_is_left_alone(self):
        slow = "reflect('java.lang.Thread', 'sleep', 80L)"
        rows = self.spark.range(0, 1, 1, 1)
        slowly = expr(f"size(transform(sequence(id, 80), i -> {slow}))")
        self.assertEqual(rows.select(udf(str)(slowly)).first()[0], "81")
        self.assertEqual(self.incidents(), [])

    def test_a_slow_child_and_a_rank_that_waits_for_it_are_left_alone(self):
        def rank(_):
            context = BarrierTaskContext.get()
            if context.partitionId() == 0:
                code = "import time\nfor step in range(80): time.sleep(0.1)"
                subprocess.run([sys.executable, "-c", code], check=True)
            context.barrier()
            yield 1

        self.assertEqual(self.sc.range(0, 2, 1, 2).barrier().mapPartitions(rank).sum(), 2)
        self.assertEqual(self.incidents(), [])


class StalledBehindALauncher(OnCluster):
    settings = {"spark.gpuGuard.stall.timeout": "2s"}

    def test_a_launcher_that_polls_hides_no_stuck_rank(self):
        mark = self.mark
        code = "import simulated, time\ndef all_reduce(): time.sleep(600)\n"
        code += "simulated.compute(0); all_reduce()"

        def launch(_):
            rank = subprocess.Popen([sys.executable, "-c", code])
            until(lambda: os.path.exists(mark))
            rank.kill()

        def let_it_end():
            try:
                until(lambda: "in all_reduce" in self.driver_log())
            finally:
                simulated.first(mark)

        threading.Thread(target=let_it_end).start()
        self.sc.range(0, 1, 1, 1).foreach(launch)
        self.assertIn("in all_reduce", self.driver_log())


class StalledRanks(OnCluster):
    gpus = 2
    settings = {"spark.gpuGuard.stall.timeout": "2s"}

    def test_one_warning_has_all_their_stacks(self):
        until(lambda: self.metric("executors.noContext") == 2)
        # Starting Python's daemon can take longer than this time-out, and would be the stall.
        self.sc.range(0, 2, 1, 2).barrier().mapPartitions(lambda rows: rows).collect()

        def all_reduce(_):
            simulated.compute(0)
            threading.Event().wait()

        def cancel():
            try:
                until(lambda: self.metric("stalledTasks") == 2)
            finally:
                self.sc.cancelAllJobs()

        threading.Thread(target=cancel).start()
        with self.assertRaisesRegex(Exception, "cancel"):
            self.sc.range(0, 2, 1, 2).barrier().mapPartitions(all_reduce).collect()
        until(lambda: "in all_reduce" in self.driver_log())
        self.assertRegex(self.driver_log(), "Stuck: .*\n *Stuck: ")
        self.assertEqual(self.driver_log().count("in all_reduce"), 1)
        self.assertEqual(self.incidents(), [])
