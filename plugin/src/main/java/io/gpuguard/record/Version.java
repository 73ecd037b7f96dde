package io.gpuguard.record;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.commons.io.IOUtils;

/** The plugin's version, which the build writes into the jar. */
public final class Version {
  public static final String NUMBER = read();

  private Version() {}

  private static String read() {
    try {
      return IOUtils.toString(Version.class.getResource("version.txt"), UTF_8).trim();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
