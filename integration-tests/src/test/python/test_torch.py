"""PyTorch's CUDA build over the simulated driver and runtime. Run by bin/check torch."""

# Needs the clients that checks/real-clients sets up.

import os

import gpu_guard
import real_clients
import simulated
from harness import OnCluster
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql.types import LongType


def model_that_faults(mark, mode):
    def load():
        import torch

        def predict(inputs):
            outputs = []
            # Its workers are forked, and from the second batch on that is after CUDA has started.
            for batch in torch.utils.data.DataLoader(inputs.copy(), batch_size=4, num_workers=1):
                there = batch.cuda()
                if mode != "healthy" and 20 in batch and simulated.first(mark):
                    real_clients.doom_the_next_kernel()
                try:
                    outputs.append(there.add_(0).cpu())
                except RuntimeError:
                    if mode != "swallowing":
                        raise
                    outputs.append(torch.full_like(batch, -1))
            return torch.cat(outputs).numpy()

        return predict

    return predict_batch_udf(load, return_type=LongType(), batch_size=16)


class Inference(OnCluster):
    def test_healthy_raising_and_swallowing(self):
        self.sc.pythonExec = os.environ["CLIENTS_PYTHON"]
        for mode in ("healthy", "raising", "swallowing"):
            with self.subTest(mode):
                self.setUp()
                model = model_that_faults(self.mark, mode)
                rows = self.spark.range(0, 48, 1, 1).select(model("id")).collect()
                self.assertEqual([row[0] for row in rows], list(range(48)))
                if mode == "healthy":
                    self.assertEqual(self.incidents(), [])
                else:
                    incident = self.assert_one_worker_ended()
                    self.assertEqual(incident["detectedBy"], "driver_log")
                    self.assertIn("there.add_(0).cpu()", incident["exception"]["stack"])

    def test_under_map_batches(self):
        self.sc.pythonExec = os.environ["CLIENTS_PYTHON"]

        def load():
            import torch

            def predict(batch):
                there = torch.tensor(batch["id"].to_numpy()).cuda()
                if 20 in batch["id"].values:
                    real_clients.doom_the_next_kernel()
                return batch.assign(id=there.add_(0).cpu().numpy())

            return predict

        rows = gpu_guard.map_batches(self.spark.range(0, 48, 1, 1), load, "id long").collect()
        self.assertEqual([row.id for row in rows], [None if i == 20 else i for i in range(48)])
        self.assertEqual([incident["badRow"] for incident in self.incidents()], [20])
