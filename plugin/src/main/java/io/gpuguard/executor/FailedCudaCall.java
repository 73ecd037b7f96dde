package io.gpuguard.executor;

import java.util.Arrays;

/** Stands in an incident for the exception that a held call never gets to throw. */
final class FailedCudaCall extends Exception {
  private static final long serialVersionUID = 1;

  FailedCudaCall(String message, StackTraceElement[] stack) {
    super(message);
    setStackTrace(stack);
  }

  /** The stack of a thread inside the log's callback, from the native method that called CUDA. */
  static StackTraceElement[] callersStack() {
    StackTraceElement[] all = new Throwable().getStackTrace();
    int first = 0;
    while (first < all.length && !all[first].isNativeMethod()) {
      first++;
    }
    return Arrays.copyOfRange(all, first, all.length);
  }
}
