package io.gpuguard.executor;

import java.util.function.Supplier;

/** Stands in an incident for the exception that a held call never gets to throw. */
final class FailedCudaCall extends Exception {
  private static final long serialVersionUID = 1;

  /** The call's code and function are logged only after its stack has been taken. */
  private final transient Supplier<String> message;

  FailedCudaCall(Supplier<String> message, StackTraceElement[] stack) {
    this.message = message;
    setStackTrace(stack);
  }

  @Override
  public String getMessage() {
    return message.get();
  }
}
