"""The real libraries' CPU builds, with the simulated driver loaded beside them."""

# Slow: bin/check leaves this module out of CI.

import os
import threading
import unittest

import composed
import simulated
from harness import SPARK, OnCluster, until
from pyspark import BarrierTaskContext


def train(mark):
    """One rank of TorchDistributor's, in a child of torchrun."""
    import torch
    import torch.distributed as ranks

    ranks.init_process_group("gloo")
    torch.manual_seed(ranks.get_rank())
    inputs = torch.randn(64, 2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for step in range(20):
        if step == 5 and ranks.get_rank() == 1 and simulated.first(mark):
            simulated.kill()
        optimizer.zero_grad()
        loss = (model(inputs).flatten() - inputs @ torch.tensor([2.0, -1.0])).square().mean()
        (loss * (float("nan") if simulated.driver().cuCtxSynchronize() else 1)).backward()
        optimizer.step()
    ranks.destroy_process_group()
    return model.module.weight.flatten().tolist()


class Ranks(OnCluster):
    def test_a_barrier_foreach_is_never_run_again_however_it_is_called(self):
        for call in composed.CALLS:
            with self.subTest(call):
                self.setUp()
                mark = self.mark

                def send(values, mark=mark):
                    is_first = simulated.first(mark)
                    if "True" in BarrierTaskContext.get().allGather(str(is_first)):
                        # Not in barrier(): stock Spark loses the executor of a rank killed there.
                        simulated.kill() if is_first else threading.Event().wait()
                    return map(simulated.compute, values)

                ranks = self.sc.range(0, 2, 1, 2).barrier().mapPartitions(send)
                with self.assertRaisesRegex(Exception, "barrier ResultStage"):
                    composed.call(call, self.spark, mark, lambda r=ranks: r.foreachPartition(list))
                os.remove(mark)
                self.assertEqual(composed.call(call, self.spark, mark + "2", ranks.collect), [0, 1])

    def test_a_swallowed_error_passes_no_barrier_and_the_job_runs_again(self):
        mark = self.mark

        def meet(values):
            total = sum(simulated.swallowing(value, mark) or 0 for value in values)
            yield sum(map(int, BarrierTaskContext.get().allGather(str(total))))

        job = self.sc.range(0, 160, 1, 2).barrier().mapPartitions(meet)
        self.assertEqual(job.collect(), [12720] * 2)
        self.assertEqual(len(self.incidents()), 1)


@unittest.skipIf(SPARK != (3, 5), "installed beside Spark 3.5 only")
class Training(OnCluster):
    settings = {"spark.executorEnv.GLOO_SOCKET_IFNAME": "lo"}

    def assert_as_good_as_a_clean_run(self, fit):
        simulated.first(self.mark)
        clean = fit(self.mark)
        self.assertEqual(self.incidents(), [])
        os.remove(self.mark)
        self.assertEqual(fit(self.mark), clean)
        (incident,) = self.incidents()
        until(
            lambda: f"its barrier stage, after GPU incident {incident['id']}" in self.driver_log()
        )
        return incident

    def test_xgboost(self):
        from pyspark.ml.linalg import Vectors
        from xgboost.callback import TrainingCallback
        from xgboost.spark import SparkXGBRegressor

        rows = [(Vectors.dense(i % 10, i % 7), i % 10 * 2.0 - i % 7) for i in range(400)]
        data = self.spark.createDataFrame(rows, ["features", "label"])

        class OnGpu(TrainingCallback):
            def __init__(self, mark):
                self.mark = mark

            def after_iteration(self, model, round_number, history):
                if round_number == 5 and simulated.first(self.mark):
                    simulated.kill()
                return simulated.compute(False)

        def fit(mark):
            regressor = SparkXGBRegressor(num_workers=2, n_estimators=20, callbacks=[OnGpu(mark)])
            trees = regressor.fit(data).get_booster().get_dump()
            self.assertEqual(len(trees), 20)
            return trees

        self.assert_as_good_as_a_clean_run(fit)

    def test_torch_distributor(self):
        from pyspark.ml.torch.distributor import TorchDistributor

        def fit(mark):
            distributor = TorchDistributor(num_processes=2, local_mode=False, use_gpu=False)
            weights = distributor.run(train, mark)
            self.assertAlmostEqual(weights[0], 2, 1)
            return weights

        incident = self.assert_as_good_as_a_clean_run(fit)
        self.assertEqual(incident["pythonWorker"]["childPid"], self.assert_ended(self.mark))
