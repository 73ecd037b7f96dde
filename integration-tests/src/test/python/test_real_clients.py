"""Real CUDA libraries, unchanged, over the simulated driver. Run by bin/check real-clients."""

# Needs the clients that checks/real-clients sets up.

import os
import pathlib

import gpu_guard
import real_clients
import simulated
from harness import OnCluster


class EachLibrary(OnCluster):
    def check(self, client, function, error):
        self.sc.pythonExec = os.environ["CLIENTS_PYTHON"]
        for mode in ("healthy", "raising", "swallowing"):
            with self.subTest(mode):
                self.setUp()
                self.assertEqual(self.rows_sent(client, mode), {str(v) for v in range(6)})
                if mode == "healthy":
                    self.assertEqual(self.incidents(), [])
                else:
                    incident = self.assert_one_worker_ended()
                    self.assertRegex(incident["cudaFunction"], function)
                    self.assertIn(f"in {client.__name__}", incident["exception"]["stack"])
        self.assert_its_own_error_with_no_log(client, error)

    def rows_sent(self, client, mode):
        mark, sink = self.mark, pathlib.Path(self.mark + ".sink")

        def send(value):
            def before_launch():
                if mode != "healthy" and value == 3 and simulated.first(mark):
                    real_clients.doom_the_next_kernel()

            try:
                row = client(value, before_launch)
            except Exception:
                if mode != "swallowing":
                    raise
                row = None
            with sink.open("a") as out:
                print(row, file=out)

        self.sc.range(0, 6, 1, 1).foreach(send)
        return set(sink.read_text().split())

    def assert_its_own_error_with_no_log(self, client, error):
        self.setUp()
        mark = self.mark
        self.sc.environment["SIMULATED_CUDA_LOG"] = "off"
        self.addCleanup(self.sc.environment.pop, "SIMULATED_CUDA_LOG")

        def own_error(value):
            try:
                return client(
                    value, lambda: simulated.first(mark) and real_clients.doom_the_next_kernel()
                )
            except Exception as raised:
                pathlib.Path(mark + ".error").write_text(str(raised))
                raise

        self.assertEqual(self.sc.range(0, 3, 1, 1).map(own_error).collect(), [0, 1, 2])
        self.assertRegex(pathlib.Path(mark + ".error").read_text(), error)

    def test_cuda_bindings(self):
        self.check(real_clients.bindings, "cuMemcpyDtoH", "ILLEGAL_ADDRESS")

    def test_pycuda(self):
        self.check(real_clients.pycuda, "cuMemcpyDtoH", "illegal memory access")

    def test_numba(self):
        self.check(real_clients.numba, "cuMemcpyDtoH", "700")

    def test_numba_under_map_batches(self):
        self.sc.pythonExec = os.environ["CLIENTS_PYTHON"]

        def score(value):
            return real_clients.numba(
                value, lambda: value == 3 and real_clients.doom_the_next_kernel()
            )

        rows = gpu_guard.map_batches(
            self.spark.range(0, 6, 1, 1),
            lambda: lambda batch: batch.assign(id=batch["id"].map(score)),
            "id long",
        ).collect()
        self.assertEqual([row.id for row in rows], [0, 1, 2, None, 4, 5])
        self.assertEqual([(i["badRow"], i["cudaCode"]) for i in self.incidents()], [(3, 700)])
