"""What a worker pays for each batch and each task. Run by bin/python-test 3.5 benchmark_workers."""

import statistics
import sys
import timeit

import simulated
from harness import OnCluster


class Cost(OnCluster):
    def test_one_check(self):
        def measure(with_context):
            if with_context:
                simulated.driver()
            worker = sys.modules["gpu_guard_hooks"].WORKER
            rounds = timeit.repeat(worker.verify, number=2000, repeat=9)
            return worker.probe.has_context, statistics.median(rounds) / 2000 * 1e6

        for wanted in (False, True):
            probed, micros = self.sc.parallelize([wanted], 1).map(measure).first()
            self.assertEqual(probed, wanted)
            print(f"\nOne check, simulated context {wanted}: {micros:.1f} µs")
