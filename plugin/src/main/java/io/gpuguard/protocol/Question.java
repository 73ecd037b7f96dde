package io.gpuguard.protocol;

import java.io.Serializable;

/** A message from an executor to the driver, which answers it with an {@code A}. */
public interface Question<A extends Serializable> extends Serializable {}
