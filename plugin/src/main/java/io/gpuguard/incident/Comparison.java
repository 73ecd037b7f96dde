package io.gpuguard.incident;

import org.apache.commons.math3.distribution.HypergeometricDistribution;

/**
 * Whether one GPU fails far more, for the work that it does, than chance explains beside the
 * others. An application, the shared directory and the report all ask this.
 */
public final class Comparison {
  /** Fewer could all be one passing trouble, however clean the other GPUs are. */
  public static final int FEWEST = 4;

  /** The tries to assume for each fault, on each GPU alike, where no record says. */
  public static final int UNKNOWN_TRIES = 100;

  private static final double CHANCE = 0.001;
  private static final int FAR_MORE = 3;

  /** Most tasks succeed, so the others start with this many to their credit. */
  private static final int CREDIT = 18;

  private Comparison() {}

  /** Fisher's exact test. Tries include those that failed. */
  public static boolean standsOut(
      long failed, long tries, long failedElsewhere, long succeededElsewhere) {
    long elsewhere = failedElsewhere + succeededElsewhere + CREDIT;
    if (failed < FEWEST
        || (double) failed * elsewhere < (double) FAR_MORE * failedElsewhere * tries) {
      return false;
    }
    long scale = 1 + (tries + elsewhere) / Integer.MAX_VALUE;
    int all = (int) ((tries + elsewhere) / scale);
    int here = (int) Math.max(failed, tries / scale);
    double chance =
        new HypergeometricDistribution(null, all, (int) (failed + failedElsewhere), here)
            .upperCumulativeProbability((int) failed);
    // Any other stretch of as many tries, on any GPU, might have stood out by luck as well.
    return chance * all / here < CHANCE;
  }
}
