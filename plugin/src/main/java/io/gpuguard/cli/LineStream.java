package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.io.InputStream;
import java.util.regex.Pattern;

/** Shows a stream one line at a time without holding a line: one SQL plan can outgrow the heap. */
final class LineStream extends InputStream {
  private static final int BEGINNING_BYTES = 200;

  private final InputStream in;
  private final byte[] buffer = new byte[1 << 16];
  private int position;
  private int limit;
  private boolean lineEnded = true;

  LineStream(InputStream in) {
    this.in = in;
  }

  /** Skips the rest of this line, and returns whether there is another. */
  boolean next() throws IOException {
    for (int n = span(Integer.MAX_VALUE); n >= 0; n = span(Integer.MAX_VALUE)) {
      position += n;
    }
    lineEnded = false;
    return fill();
  }

  /**
   * Skips this line if it is all in the buffer, begins as the pattern says, and ends with a brace.
   * Most lines of a log do, and need no parsing.
   */
  boolean skipIfWhole(Pattern beginning) throws IOException {
    int length = span(Integer.MAX_VALUE);
    boolean skip =
        lineEnded
            && length > 1
            && buffer[position + length - 2] == '}'
            && beginning
                .matcher(
                    new String(buffer, position, Math.min(length, BEGINNING_BYTES), ISO_8859_1))
                .lookingAt();
    lineEnded = skip;
    position += skip ? length : 0;
    return skip;
  }

  @Override
  public int read(byte[] target, int offset, int length) throws IOException {
    int n = length == 0 ? 0 : span(length);
    if (n > 0) {
      System.arraycopy(buffer, position, target, offset, n);
      position += n;
    }
    return n;
  }

  @Override
  public int read() throws IOException {
    return span(1) < 0 ? -1 : buffer[position++] & 0xff;
  }

  /** How many of the buffered bytes belong to this line, its line feed included. */
  private int span(int most) throws IOException {
    if (lineEnded || !fill()) {
      return -1;
    }
    int end = position + Math.min(most, limit - position);
    for (int i = position; i < end; i++) {
      if (buffer[i] == '\n') {
        lineEnded = true;
        return i + 1 - position;
      }
    }
    return end - position;
  }

  private boolean fill() throws IOException {
    while (position == limit) {
      int n = in.read(buffer);
      if (n < 0) {
        return false;
      }
      position = 0;
      limit = n;
    }
    return true;
  }
}
