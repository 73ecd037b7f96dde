package io.gpuguard.record;

import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Locale;

/**
 * Makes a job's text safe for a log or a terminal, and bounds it. A limit is in bytes of UTF-8
 * after JSON escaping, so it holds wherever the text goes.
 */
public final class Text {
  private static final String CUT = "...";
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("yyyy-MM-dd HH:mm:ss", Locale.ROOT).withZone(ZoneOffset.UTC);

  private Text() {}

  public static String time(Instant time) {
    return TIME.format(time);
  }

  public static String count(long n, String noun) {
    return n + " " + noun + (n == 1 ? "" : "s");
  }

  public static String line(String text, int maxBytes) {
    return clean(text, maxBytes, false);
  }

  /** Keeps line breaks and tabs. */
  public static String block(String text, int maxBytes) {
    return clean(text, maxBytes, true);
  }

  private static String clean(String text, int maxBytes, boolean keepLayout) {
    StringBuilder out = new StringBuilder();
    int bytes = 0;
    int lengthIfCut = 0;
    for (int i = 0; i < text.length(); i = text.offsetByCodePoints(i, 1)) {
      int c = harmless(text.codePointAt(i), keepLayout);
      bytes += size(c);
      if (bytes > maxBytes) {
        return out.substring(0, lengthIfCut) + CUT;
      }
      out.appendCodePoint(c);
      if (bytes + CUT.length() <= maxBytes) {
        lengthIfCut = out.length();
      }
    }
    return out.toString();
  }

  private static int harmless(int c, boolean keepLayout) {
    if (c == '\n' || c == '\t' || c == '\r') {
      return keepLayout && c != '\r' ? c : ' ';
    }
    boolean separatorOrBidiOverride = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    boolean loneSurrogate = c >= Character.MIN_SURROGATE && c <= Character.MAX_SURROGATE;
    return Character.isISOControl(c) || separatorOrBidiOverride || loneSurrogate ? 0xfffd : c;
  }

  private static int size(int c) {
    if (c < 0x80) {
      return c == '"' || c == '\\' || c < ' ' ? 2 : 1;
    }
    // Jackson may write a pair of surrogates as two escapes.
    return c < 0x800 ? 2 : c < 0x10000 ? 3 : 12;
  }
}
