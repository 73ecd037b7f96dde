package io.gpuguard.record;

import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** Groups incidents that have the same root, in the order first seen and in bounded space. */
public final class RootCauses {
  private static final int MAX_GROUPS = 8;
  private static final int MAX_HOSTS = 8;
  private static final Pattern NUMBER = Pattern.compile("0x\\p{XDigit}+|\\d+");

  private final Map<String, Group> groups = new LinkedHashMap<>();
  private int ungrouped;

  /** The few fields of an incident that grouping needs. */
  public static final class Brief {
    final String root;
    final String place;
    public final String key;
    public final String incidentId;
    public final boolean failedStart;
    public final String gpu;
    public final boolean aCallMayHaveReturned;

    public Brief(Incident incident) {
      incidentId = incident.id;
      gpu = Gpu.key(incident.host, incident.gpu);
      aCallMayHaveReturned = incident.jobsThatMayHaveSentWrongRows != null;
      failedStart = incident.detectedBy == Detection.FAILED_START;
      root = Summary.root(incident) + " [blame: " + incident.blame.target + "]";
      place = Text.line(incident.host, 100);
      // Addresses and counts in a message differ from run to run.
      key = incident.cudaCode + NUMBER.matcher(root).replaceAll("#");
    }
  }

  private static final class Group {
    final String root;
    final Set<String> hosts = new LinkedHashSet<>();
    boolean moreHosts;
    int count;

    Group(String root) {
      this.root = root;
    }
  }

  public void add(Brief brief) {
    if (groups.size() == MAX_GROUPS && !groups.containsKey(brief.key)) {
      ungrouped++;
      return;
    }
    Group group = groups.computeIfAbsent(brief.key, key -> new Group(brief.root));
    group.count++;
    if (group.hosts.size() < MAX_HOSTS) {
      group.hosts.add(brief.place);
    }
    group.moreHosts |= !group.hosts.contains(brief.place);
  }

  /** A line for each group, each beginning with a line break. */
  @Override
  public String toString() {
    StringBuilder out = new StringBuilder();
    for (Group group : groups.values()) {
      out.append("\n  ").append(group.count).append(" x ").append(group.root);
      out.append(" on ").append(String.join(", ", group.hosts));
      out.append(group.moreHosts ? " and other hosts" : "");
    }
    return ungrouped == 0 ? out.toString() : out + "\n  " + ungrouped + " with other roots";
  }
}
