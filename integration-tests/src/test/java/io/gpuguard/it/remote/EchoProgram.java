package io.gpuguard.it.remote;

import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.Workload;
import java.io.File;
import java.io.IOException;
import java.util.Scanner;

/**
 * Echoes numbers through the simulated GPU, and ignores its errors. At 7 it faults, unless the file
 * that its argument names is there.
 */
public final class EchoProgram {
  private EchoProgram() {}

  public static void main(String[] args) throws IOException {
    for (Scanner in = new Scanner(System.in, "UTF-8"); in.hasNextLong(); ) {
      long value = in.nextLong();
      SimulatedCuda.open(0);
      if (value == 7 && (args[0].isEmpty() || new File(args[0]).createNewFile())) {
        Workload.launchIllegalWrite();
      }
      System.out.println(Workload.synchronize() == 0 ? value : -1000);
    }
  }
}
