package io.gpuguard.record;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class JobFramesTest {
  private static Incident with(String... stack) {
    Incident incident = Samples.throwing(new Incident(), "");
    incident.exception.stack = String.join("\n", stack);
    return incident;
  }

  @Test
  void aTracebackLosesPySparksAndThePluginsFrames() {
    Incident incident =
        with(
            "Traceback (most recent call last):",
            "  File \"/opt/spark/python/lib/pyspark.zip/pyspark/worker.py\", line 9, in main",
            "    process()",
            "  File \"/tmp/gpu-guard-1/gpu_guard_hooks.py\", line 8, in verified",
            "  File \"/jobs/job.py\", line 7, in score",
            "    return model(x)",
            "           ^^^^^^^^",
            "  File \"/env/site-packages/torch/nn.py\", line 6, in forward",
            "    return f(x)",
            "RuntimeError: at the end");
    String own = "File \"/jobs/job.py\", line 7, in score: return model(x)";

    assertThat(JobFrames.of(incident))
        .containsExactly(
            "File \"/env/site-packages/torch/nn.py\", line 6, in forward: return f(x)", own);
    assertThat(JobFrames.own(incident)).containsExactly(own);
  }

  @Test
  void aJvmStackLosesSparksAndThePluginsFrames() {
    Incident incident =
        with(
            "Boom: at once",
            "\tat io.gpuguard.executor.FailingCalls.heard(FailingCalls.java:1)",
            "\tat jcuda.driver.JCudaDriver.cuCtxSynchronizeNative(Native Method)",
            "\tat com.acme.Model.score(Model.java:2)",
            "\tat org.apache.spark.rdd.RDD.iterator(RDD.scala:3)",
            "\tat java.base/java.lang.Thread.run(Thread.java:4)");

    assertThat(JobFrames.of(incident)).hasSize(2);
    assertThat(JobFrames.own(incident)).containsExactly("at com.acme.Model.score(Model.java:2)");
  }
}
