"""Children that serve other tasks than their own, and tasks that have many children."""

# Slow: bin/check leaves this module out of CI.

import os
import pathlib
import resource
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import simulated
from harness import OnCluster, until

# Sends 100 rows to each client. It pays no heed to CUDA's errors, and ends with its test.
SERVER = """
import os, socket, sys, time, simulated
mark, mode = sys.argv[1:]
server = socket.create_server(("127.0.0.1", 0))
server.settimeout(0.1)
open(mark + ".draft", "w").write(str(server.getsockname()[1]))
os.rename(mark + ".draft", mark + ".port")
while os.path.exists(mark + ".on"):
    try:
        link, _ = server.accept()
        for row in range(100):
            if row == 50 and simulated.first(mark + ".midway"):
                simulated.kill() if mode == "faults" else time.sleep(2)
            if mode == "faults":
                simulated.driver().cuCtxSynchronize()
            link.sendall(b"%d " % row)
        link.close()
    except OSError:
        pass
"""
ROWS = list(range(100))


def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.01)


def start_server(mark, mode, *launcher):
    command = [*launcher, sys.executable, "-c", SERVER, mark, mode]
    subprocess.Popen(command, start_new_session=True, stdin=subprocess.DEVNULL)
    wait_for(mark + ".port")


def read_server(mark):
    wait_for(mark + ".port")
    port = int(pathlib.Path(mark + ".port").read_text())
    with socket.create_connection(("127.0.0.1", port)) as link:
        return [int(row) for row in link.makefile().read().split()]


def crash_a_child():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with subprocess.Popen([simulated.echo_program(), "0"], stdin=-1, stdout=-1, bufsize=0) as child:
        child.stdin.write(b"1 0\n")
        child.stdout.readline()
        child.send_signal(signal.SIGABRT)


class OnASharedServer(OnCluster):
    settings = {
        "spark.master": "local-cluster[1,3,1024]",
        "spark.executor.extraClassPath": os.environ["TEST_CLASSES"],
        "spark.gpuGuard.drain.timeout": "1h",
    }

    def setUp(self):
        super().setUp()
        pathlib.Path(self.mark + ".on").touch()
        self.addCleanup(os.remove, self.mark + ".on")

    def job(self, work):
        return self.sc.range(0, 1, 1, 1).flatMap(lambda _: work()).collect()

    def beside(self, other, work):
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(other)
            result = work()
            running.result()
        return result

    def read_from_a_neighbours_server(self, mode):
        mark = self.mark

        def start():
            if simulated.first(mark + ".started"):
                start_server(mark, mode)
                wait_for(mark + ".midway")
                simulated.kill() if mode == "healthy" else time.sleep(1000)
                simulated.compute(1)
            return []

        def read():
            if not simulated.first(mark + ".read"):
                os.remove(mark + ".port")
                start_server(mark, "healthy")
            return read_server(mark)

        self.assertEqual(self.beside(lambda: self.job(start), lambda: self.job(read)), ROWS)
        self.assertEqual([incident["halted"] for incident in self.incidents()], [True])

    def test_no_task_keeps_half_an_answer_from_another_workers_server_that_faults(self):
        self.read_from_a_neighbours_server("faults")

    def test_nor_from_a_healthy_one_whose_worker_faults(self):
        self.read_from_a_neighbours_server("healthy")

    def test_a_worker_sends_nothing_that_it_got_from_a_detached_server_that_was_ended(self):
        mark = self.mark

        def send(_):
            if os.path.exists(mark + ".port"):
                os.remove(mark + ".port")
            start_server(mark, "faults", "setsid", "-f")
            rows = read_server(mark)
            with open(mark + ".sink", "a") as sink:
                print(len(rows), file=sink)

        self.sc.range(0, 1, 1, 1).foreachPartition(send)
        self.assertEqual(pathlib.Path(mark + ".sink").read_text(), "100\n")

    def test_many_children_of_one_attempt_count_once_toward_the_breaker(self):
        mark = self.mark

        def work():
            if simulated.first(mark):
                for _ in range(6):
                    crash_a_child()
                raise OSError("a passing network error")
            return [1]

        self.assertEqual(self.job(work), [1])
        self.assertEqual(len(self.incidents()), 1)

    def test_crashes_that_a_task_gets_over_leave_room_to_watch_its_next_child(self):
        mark = self.mark

        def work():
            faults = simulated.first(mark)
            for _ in range(600 * faults):
                crash_a_child()
            line = b"1 %d\n" % (700 * faults)
            return [subprocess.run([simulated.echo_program(), "0"], input=line, stdout=-1).stdout]

        self.assertEqual(self.job(work), [b"1\n"])

    def test_a_neighbour_that_caches_on_its_workers_input_thread_is_not_left_waiting(self):
        mark = self.mark
        self.register_the_jvms_step()

        def fault():
            until(lambda: os.path.exists(mark + ".at work"))
            self.spark.range(0, 1, 1, 1).selectExpr(f"on_gpu(id, '{mark}.fault')").collect()

        def slow(value):
            if simulated.first(mark + ".at work"):
                wait_for(mark + ".fault")
                time.sleep(1)  # Work that lasts until the driver has let this task finish.
            return value

        cached = self.sc.range(0, 10, 1, 2).map(slow).cache()
        self.assertEqual(self.beside(fault, cached.coalesce(1).count), 10)
