package io.gpuguard.protocol;

/** The answer to a message that asks for nothing. */
public enum Acknowledgement {
  RECEIVED
}
