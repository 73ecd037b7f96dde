package io.gpuguard.protocol;

/** In a trial, CUDA calls have succeeded in a process that had an incident. */
public final class GpuWorksAgain implements Question<Acknowledgement> {
  private static final long serialVersionUID = 1;

  public final String incidentId;

  public GpuWorksAgain(String incidentId) {
    this.incidentId = incidentId;
  }
}
