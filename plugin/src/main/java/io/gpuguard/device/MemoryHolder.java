package io.gpuguard.device;

/** What a process that holds GPU memory is to an executor, and how to get the memory back. */
public enum MemoryHolder {
  JVM(
      "the executor's own JVM",
      "have the JVM's GPU library release its buffers, or lower the size of its memory pool"),
  WORKER(
      "a Python worker of this executor",
      "have the job free it, or set spark.python.worker.reuse=false, since an idle Python worker keeps its memory"),
  CHILD(
      "a child of this executor", "end that child when its task ends, or have it free its memory"),
  STRANGER(
      "which the executor doesn't see among its children",
      "find that process with nvidia-smi on the host. In a container it may be the executor's own, since NVML gives the host's process ids");

  public final String phrase;
  public final String remedy;

  MemoryHolder(String phrase, String remedy) {
    this.phrase = phrase;
    this.remedy = remedy;
  }
}
