package io.gpuguard.child;

import java.util.HashSet;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds the processes that listen on a socket, and so may be serving any task. */
final class Listeners {
  private static final Pattern TCP =
      Pattern.compile("(?m)^ *\\d+: \\S+ \\S+ 0A(?: +\\S+){5} (\\d+)");
  private static final Pattern UNIX =
      Pattern.compile("(?m)^\\S+ \\S+ \\S+ 00010000 \\S+ \\S+ +(\\d+)");

  private Listeners() {}

  static boolean listens(int process) {
    Set<String> sockets = new HashSet<>();
    add(sockets, TCP, ProcessTree.file(process, "net/tcp") + ProcessTree.file(process, "net/tcp6"));
    // A DataLoader's forks listen in this way, but only to hand tensors to their parent.
    if (!ProcessTree.isAFork(process)) {
      add(sockets, UNIX, ProcessTree.file(process, "net/unix"));
    }
    return ProcessTree.all("/proc/" + process + "/fd")
        .anyMatch(fd -> sockets.contains(ProcessTree.link(process, "fd/" + fd)));
  }

  private static void add(Set<String> sockets, Pattern listening, String table) {
    for (Matcher inode = listening.matcher(table); inode.find(); ) {
      sockets.add("socket:[" + inode.group(1) + "]");
    }
  }
}
