package io.gpuguard.it.remote;

import java.io.Serializable;

/** Something to do on an executor. */
public interface Act extends Serializable {
  void run() throws Exception;
}
