"""An attempt whose child has met a fault never succeeds, and no fault depends on a file."""

import os
import pathlib
import re
import resource
import subprocess
import unittest

import simulated
from harness import OnCluster, has_ended, until

MANUAL = pathlib.Path(__file__).parents[4] / "docs/how-it-works.md"
ROWS = list(range(100))


def through_a_child(code, on_error, **options):
    """The child faults on row 50."""
    lines = "".join(f"{row} {code if row == 50 else 0}\n" for row in ROWS)
    command = [*options.pop("launcher", ()), simulated.echo_program(), str(simulated.my_gpu())]
    out = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, **options).stdout
    return [on_error(row) if line == "ERROR" else int(line) for row, line in enumerate(out.split())]


def raise_it(row):
    raise RuntimeError(f"row {row} failed")


class InOneTask(OnCluster):
    def run_it(self, work):
        return self.sc.range(0, 1, 1, 1).flatMap(lambda _: work()).collect()


class FaultsInChildren(InOneTask):
    def test_a_job_that_handles_them_itself_fails_with_the_explanation(self):
        for on_error in (int, raise_it):
            with self.assertRaisesRegex(Exception, "spark.gpuGuard.python.enabled=false"):
                self.run_it(lambda on_error=on_error: through_a_child(700, on_error))
        self.assertEqual(len(self.incidents()), 8)

    def test_one_child_is_left_unwatched_as_the_manual_says(self):
        (environment,) = re.findall(r"env=(\{\*\*os.environ.*\})", MANUAL.read_text())
        rows = self.run_it(lambda: through_a_child(700, int, env=eval(environment, {"os": os})))
        self.assertEqual((rows, self.incidents()), (ROWS, []))

    def test_a_piped_program_is_watched_with_the_variables_that_the_manual_names(self):
        (recipe,) = re.findall(r"```python\n(variables = .*?)```", MANUAL.read_text(), re.S)
        mark = self.mark
        lines = self.sc.parallelize(ROWS, 1).map(
            lambda v: f"{v} {700 * (v == 50 and simulated.first(mark))}"
        )
        names = {"os": os, "rdd": lines, "program": simulated.echo_program() + " 0"}
        exec(recipe, names)
        self.assertEqual(names["piped"].map(int).collect(), ROWS)
        self.assertEqual(len(self.incidents()), 1)

    def test_a_restart_loop_goes_with_its_worker_at_each_fault(self):
        mark = self.mark
        loop = ["sh", "-c", 'while :; do "$0" "$1" && exit; done']

        def work():
            faults = simulated.first(mark) or simulated.first(mark + "2")
            return through_a_child(700 * faults, lambda _: None, launcher=loop)

        self.assertEqual(self.run_it(work), ROWS)
        children = [incident["pythonWorker"]["childPid"] for incident in self.incidents()]
        self.assertEqual(len(children), 2)
        until(lambda: all(map(has_ended, children)))

    def test_only_the_first_line_is_logged(self):
        mark, sink = self.mark, pathlib.Path(self.mark + ".sink")

        def send(value):
            simulated.driver().simulated_control(simulated.STICKY_LINES, 1)
            row = simulated.swallowing(value, mark)
            with sink.open("a") as out:
                print(row, file=out)

        self.addCleanup(
            lambda: self.sc.range(0, 2, 1, 2).foreach(
                lambda _: simulated.driver().simulated_control(simulated.STICKY_LINES, 0)
            )
        )
        self.sc.range(0, 2, 1, 1).foreach(send)
        self.assertEqual(sink.read_text().split(), ["0", "1"])
        self.assertEqual(self.assert_one_worker_ended()["detectedBy"], "driver_log")

    @unittest.skipIf(subprocess.call(["unshare", "-Urpf", "true"]), "needs PID namespaces")
    def test_a_child_in_its_own_pid_namespace(self):
        """Its id there is that of an unrelated process under the executor."""
        mark = self.mark

        def work():
            if not simulated.first(mark):
                return ROWS
            bystander = subprocess.check_output(
                ["setsid", "-f", "sh", "-c", "echo $$; exec sleep 600 >&-"]
            )
            pathlib.Path(mark).write_bytes(bystander)
            script = f'echo {int(bystander) - 1} >/proc/sys/kernel/ns_last_pid; "$0" "$1"; true'
            return through_a_child(
                700,
                lambda _: None,
                launcher=["unshare", "-Urpf", "--mount-proc", "sh", "-c", script],
            )

        self.assertEqual(self.run_it(work), ROWS)
        bystander = int(pathlib.Path(mark).read_text())
        self.addCleanup(os.kill, bystander, 9)
        (incident,) = self.incidents()
        self.assertNotEqual(incident["pythonWorker"]["childPid"], bystander)
        until(lambda: has_ended(incident["pythonWorker"]["childPid"]))
        self.assertFalse(has_ended(bystander))
        self.assertEqual(self.executor_ids(), ["0"])

    def test_no_descriptor_or_disk_space_is_free_at_the_fault(self):
        for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE):
            self.setUp()

            def work(limit=limit, mark=self.mark):
                cuda = simulated.driver()
                if simulated.first(mark):
                    resource.setrlimit(limit, (0, 0))
                    cuda.simulated_control(simulated.KILL, 700)
                return [cuda.cuCtxSynchronize()]

            self.assertEqual(self.run_it(work), [0])
            self.assertEqual(self.assert_one_worker_ended()["gpu"]["name"], "simulated GPU")


class WithTheSetting(InOneTask):
    settings = {"spark.gpuGuard.python.enabled": "false"}

    def test_a_job_that_handles_faults_itself_runs_as_on_stock_spark(self):
        self.assertEqual(self.run_it(lambda: through_a_child(700, int)), ROWS)


class AfterACleaner(InOneTask):
    settings = {"spark.executorEnv.CUDA_INJECTION64_PATH": "none"}

    def test_a_process_with_a_record_is_watched_and_one_with_none_is_never_held(self):
        mark = self.mark

        def work():
            simulated.compute(0)
            if simulated.first(mark):
                os.remove(os.environ["SPARK_GPU_GUARD_HOME"] + "/records")
                assert through_a_child(700, int) == ROWS
                simulated.kill()
            return [simulated.compute(1)]

        self.assertEqual(self.run_it(work), [1])
        self.assertEqual(self.assert_one_worker_ended()["detectedBy"], "driver_log")
        until(lambda: "could not make its record" in self.driver_log())


class OnTwoGpus(InOneTask):
    gpus = 2

    def test_an_ecc_error_on_the_retry_is_a_quarantine_and_no_blank(self):
        until(lambda: self.metric("executors.noContext") == 2)
        mark = self.mark

        def work():
            code = 700 if simulated.first(mark) else 214 * simulated.first(mark + "2")
            return through_a_child(code, lambda _: None)

        self.assertEqual(self.run_it(work), ROWS)
        self.assertEqual([incident["cudaCode"] for incident in self.incidents()], [700, 214])
        self.assertEqual(self.metric("quarantines"), 1)
