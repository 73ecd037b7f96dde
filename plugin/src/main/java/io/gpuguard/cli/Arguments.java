package io.gpuguard.cli;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A command line. An option's value follows it, or an equals sign. */
final class Arguments {
  /** The user's mistake, in words for the user. */
  static final class Misuse extends Exception {
    private static final long serialVersionUID = 1;

    Misuse(String problem) {
      super(problem);
    }
  }

  final List<String> words = new ArrayList<>();
  private final Map<String, String> options = new HashMap<>();

  /** The flags are separated by spaces and take no value. {@code --help} is always one. */
  Arguments(String[] all, String flags, String... withValues) throws Misuse {
    for (Iterator<String> rest = Arrays.asList(all).iterator(); rest.hasNext(); ) {
      String word = rest.next();
      String[] parts = word.split("=", 2);
      if (Arrays.asList((flags + " --help -h").split(" ", -1)).contains(word)) {
        options.put(word.equals("-h") ? "--help" : word, "");
      } else if (Arrays.asList(withValues).contains(parts[0])) {
        String value = parts.length > 1 ? parts[1] : rest.hasNext() ? rest.next() : "";
        if (value.trim().isEmpty() || value.startsWith("--")) {
          throw new Misuse(parts[0] + " needs a value.");
        } else if (options.put(parts[0], value) != null) {
          throw new Misuse(parts[0] + " is given twice.");
        }
      } else if (word.startsWith("-")) {
        throw new Misuse("There is no option " + word + ".");
      } else {
        words.add(word);
      }
    }
  }

  boolean has(String option) {
    return options.containsKey(option);
  }

  @Nullable String get(String option) {
    return options.get(option);
  }
}
