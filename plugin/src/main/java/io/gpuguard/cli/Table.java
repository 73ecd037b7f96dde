package io.gpuguard.cli;

import io.gpuguard.record.Text;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.text.WordUtils;

/** A row for each item, built column by column. Every cell is one harmless line. */
final class Table<T> {
  private static final int PROSE_COLUMNS = 96;

  final String title;

  /** The first is the heading. */
  final List<List<String>> rows = new ArrayList<>();

  String footnote = "";

  private final List<T> items;

  Table(String title, List<T> items) {
    this.title = title;
    this.items = items;
    rows.add(new ArrayList<>());
    items.forEach(item -> rows.add(new ArrayList<>()));
  }

  Table<T> column(String heading, Function<T, ?> cell) {
    rows.get(0).add(heading);
    for (int i = 0; i < items.size(); i++) {
      rows.get(i + 1).add(Text.line(String.valueOf(cell.apply(items.get(i))), 1024));
    }
    return this;
  }

  boolean isEmpty() {
    return items.isEmpty();
  }

  /** For a terminal, where the last of three cells is too long for a column. */
  String asParagraphs() {
    StringBuilder out = new StringBuilder(title).append('\n');
    for (List<String> row : rows.subList(1, rows.size())) {
      out.append("  " + row.get(0) + ": " + row.get(1) + "\n    ");
      out.append(WordUtils.wrap(row.get(2), PROSE_COLUMNS, "\n    ", false)).append('\n');
    }
    return out + ending();
  }

  /** For a terminal. */
  @Override
  public String toString() {
    int[] widths = new int[rows.get(0).size()];
    for (List<String> row : rows) {
      Arrays.setAll(widths, i -> Math.max(widths[i], row.get(i).length()));
    }
    StringBuilder out = new StringBuilder(title).append('\n');
    for (List<String> row : rows) {
      for (int i = 0; i < widths.length; i++) {
        out.append("  ")
            .append(StringUtils.rightPad(row.get(i), i < widths.length - 1 ? widths[i] : 0));
      }
      out.append('\n');
    }
    return out + ending();
  }

  private String ending() {
    return footnote.isEmpty() ? "" : "  " + footnote + "\n";
  }
}
