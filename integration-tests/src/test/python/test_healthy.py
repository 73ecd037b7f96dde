"""With no fault, Python under the plugin does all that it does on stock Spark."""

import os
import pathlib
import signal
import subprocess
import sys
import textwrap
import unittest

import simulated
from harness import SPARK, OnCluster, has_ended, until

PROGRAMS = {
    "os is untouched": """
        import os, posix
        class Shell: run = os.system
        assert Shell().run("true") == 0
        assert not [n for n in dir(posix) if type(getattr(os, n, 0)).__name__ == "function"]
        """,
    "unshare in preexec_fn": """
        import ctypes, subprocess
        def alone():
            import os
            assert len(os.listdir("/proc/self/task")) == 1
        subprocess.run("true", preexec_fn=alone, check=True)
        """,
    "a subinterpreter": """
        import _xxsubinterpreters as interpreters
        other = interpreters.create()
        interpreters.run_string(other, "import os")
        interpreters.destroy(other)
        """,
    "gevent": """
        from gevent import monkey
        monkey.patch_all()
        import multiprocessing, time
        child = multiprocessing.Process(target=time.sleep, args=(600,))
        child.start()
        child.terminate()
        child.join(60)
        assert child.exitcode == -15, child.exitcode
        """,
}


class Healthy(OnCluster):
    # A wait for the paused child would outlast the test.
    settings = {"spark.gpuGuard.probe.timeout": "1h"}

    def setUp(self):
        super().setUp()
        command = [simulated.echo_program(), "0"]
        self.sc.range(0, 2, 1, 2).foreach(lambda _: subprocess.run(command, input=b"1 0\n"))

    @unittest.skipIf(SPARK != (3, 5), "its Python has gevent, and that module of subinterpreters")
    def test_programs_with_and_without_cuda(self):
        def run(program):
            done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
            return done.returncode, done.stderr

        for name, program in PROGRAMS.items():
            for start in ("", "import simulated; simulated.compute(0)\n"):
                with self.subTest(name=name, start=start):
                    programs = self.sc.parallelize([start + textwrap.dedent(program)], 1)
                    self.assertEqual(programs.map(run).first(), (0, ""))

    def test_a_process_that_has_not_started_cuda_has_no_thread_or_handler_of_ours(self):
        code = """if True:
            import ctypes, os
            ctypes.CDLL(os.environ["SIMULATED_CUDA"])
            print([x for x in open("/proc/self/status") if x.startswith(("Threads", "SigCgt"))])
            """

        def both(_):
            stock = {**os.environ, "SPARK_GPU_GUARD_HOME": ""}
            command = [sys.executable, "-c", code]
            names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
            assert "gpu-guard\n" not in names
            return [subprocess.check_output(command, env=env) for env in (stock, None)]

        stock, guarded = self.sc.range(0, 1, 1, 1).map(both).first()
        self.assertEqual(stock, guarded)

    def test_a_paused_child_is_not_waited_for(self):
        def work(_):
            import gpu_guard

            child = subprocess.Popen(
                [simulated.echo_program(), "0"], stdin=-1, stdout=-1, bufsize=0
            )
            child.stdin.write(b"1 0\n")
            child.stdout.readline()
            child.send_signal(signal.SIGSTOP)
            gpu_guard.verify()
            child.kill()
            return 1

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(work).sum(), 1)


class AfterTheApplication(OnCluster):
    def test_a_daemon_keeps_its_descriptors_and_is_never_held(self):
        mark = self.mark
        code = f"""
            import os, simulated, time
            simulated.compute(0)
            simulated.first("{mark}.up")
            while not os.path.exists("{mark}.stopped"): time.sleep(0.02)
            os.closerange(3, 64)
            files = [os.open(os.devnull, os.O_RDONLY) for _ in range(16)]
            if os.fork() == 0:
                [os.fstat(file) for file in files]
                os._exit(0)
            status = os.wait()[1]
            simulated.kill()
            simulated.first(f"{mark}.{{status}}.{{simulated.driver().cuCtxSynchronize()}}")
            """
        command = ["setsid", "-f", sys.executable, "-c", textwrap.dedent(code)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "close_fds": True}
        self.sc.range(0, 1, 1, 1).foreach(lambda _: subprocess.run(command, **quiet))
        until(lambda: os.path.exists(mark + ".up"))
        executor = (
            self.sc.range(0, 1, 1, 1).map(lambda _: simulated.parent_of(os.getppid())).first()
        )
        self.spark.stop()
        until(lambda: has_ended(executor))
        simulated.first(mark + ".stopped")
        until(lambda: os.path.exists(mark + ".0.700"))
