package io.gpuguard.record;

import static java.util.stream.Collectors.toList;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.commons.io.FilenameUtils;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** Picks the frames of an incident's stack that mean something to the job's owner. */
public final class JobFrames {
  private static final Pattern PYTHON_FRAME =
      Pattern.compile("File \"([^\"]*)\", line \\d+, in ([\\w<>]+).*");
  private static final Pattern SPARKS_OR_THE_PLUGINS =
      Pattern.compile(
          "^File \"([^\"]*(/pyspark[/.]|/gpu_guard)|<(frozen|string))"
              + "|^at (\\S*/)?(org\\.apache\\.spark|scala|java|jdk|sun|io\\.gpuguard\\.(executor|task|shim|spark))\\.|\\$\\$Lambda");
  private static final Pattern A_LIBRARYS =
      Pattern.compile(
          "^File \"[^\"]*(-packages/|/lib/python)|^at (ai\\.rapids|com\\.nvidia)\\.|\\(Native Method\\)$");

  private JobFrames() {}

  /** Innermost first, with the frames of the libraries that the job called. */
  public static List<String> of(Incident incident) {
    String stack = incident.exception == null ? "" : incident.exception.stack;
    // Python's own tracebacks have each frame's code on the next line.
    String joined =
        StringUtils.substringBefore(stack, "\nThrown with: ")
            .replaceAll("(?m)^( +File .*)\n    (?!File )", "$1: ");
    List<String> frames =
        Arrays.stream(joined.split("\n", -1))
            .map(line -> line.trim().replace("at app//", "at "))
            .filter(line -> line.startsWith("at ") || PYTHON_FRAME.matcher(line).matches())
            .filter(SPARKS_OR_THE_PLUGINS.asPredicate().negate())
            .collect(Collectors.toCollection(ArrayList::new));
    if (stack.startsWith("Traceback")) {
      Collections.reverse(frames);
    }
    return frames;
  }

  /** Innermost first, with no library's frames. */
  public static List<String> own(Incident incident) {
    return of(incident).stream().filter(A_LIBRARYS.asPredicate().negate()).collect(toList());
  }

  /** As "score in job.py", or null for a frame that is not Python's. */
  public static @Nullable String pythonFunction(String frame) {
    Matcher parts = PYTHON_FRAME.matcher(frame);
    return parts.matches() ? parts.group(2) + " in " + FilenameUtils.getName(parts.group(1)) : null;
  }
}
