package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.cli.Arguments.Misuse;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.Text;
import io.gpuguard.spark.EventLogs;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Background;
import java.io.IOException;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.hadoop.conf.Configuration;
import org.jspecify.annotations.Nullable;

/**
 * Answers a cluster manager's health hook. A directory that can't be read never condemns a host.
 */
final class HealthCheck {
  private static final int WELL = 0;
  private static final int QUARANTINED = 1;
  private static final int UNKNOWN = 3;
  private static final long PATIENCE_SECONDS = 5;

  private HealthCheck() {}

  /** With no host, it is this one. */
  static int run(String directory, @Nullable String host, PrintStream out, PrintStream err)
      throws Misuse {
    if (host != null && (host.trim().isEmpty() || !new GpuArgument(host).isHost)) {
      throw new Misuse("check takes a host's name, and '" + host + "' is not one.");
    }
    Configuration hadoop = new EventLogs().hadoop;
    String problem;
    try {
      Future<@Nullable String> asked = Background.start(() -> answer(directory, hadoop, host));
      String answer = Objects.requireNonNull(asked.get(PATIENCE_SECONDS, TimeUnit.SECONDS));
      out.println(Text.line(answer, 4096));
      return answer.startsWith("ERROR") ? QUARANTINED : WELL;
    } catch (ExecutionException e) {
      problem = ExceptionUtils.getRootCauseMessage(e);
    } catch (TimeoutException | InterruptedException e) {
      problem = directory + " did not answer in " + PATIENCE_SECONDS + " s";
    }
    err.println(Text.line("Unknown: " + problem, 1024));
    return UNKNOWN;
  }

  /** A comparison is one application's view, and too little to take a host from everyone. */
  private static String answer(String directory, Configuration hadoop, @Nullable String host)
      throws IOException {
    List<String> names = host != null ? Arrays.asList(host.trim()) : ownNames();
    Predicate<String> isThisHost =
        recorded -> names.stream().anyMatch(name -> GpuArgument.isSameHost(name, recorded));
    try (RecordFiles files = new RecordFiles(directory, hadoop)) {
      QuarantineStore store =
          new QuarantineStore(files, QuarantineStore.MAX_TERM, unreadable -> {});
      Optional<Quarantine> found = store.findOn(isThisHost, Instant.now());
      if (found.isPresent()) {
        return "ERROR " + found.get().summary();
      }
      String well = "OK: no GPU is quarantined on " + (host == null ? "this host" : host) + ".";
      if (store.hostsSeen().isEmpty()) {
        return well
            + " Found no quarantine records in "
            + directory
            + ". If you expected some, check the directory.";
      }
      return store.hostsSeen().stream().anyMatch(isThisHost)
          ? well
          : well + " No quarantine record names that host. If you expected one, check the name.";
    }
  }

  /** All that an executor here may have called it. */
  private static List<String> ownNames() throws IOException {
    List<String> names = new ArrayList<>();
    Stream.of(Introspection.HOST_VARIABLE, "SPARK_LOCAL_HOSTNAME", "SPARK_LOCAL_IP")
        .map(System::getenv)
        .filter(Objects::nonNull)
        .forEach(names::add);
    names.add(new String(Files.readAllBytes(Paths.get("/proc/sys/kernel/hostname")), UTF_8).trim());
    for (NetworkInterface card : Collections.list(NetworkInterface.getNetworkInterfaces())) {
      for (InetAddress address : Collections.list(card.getInetAddresses())) {
        // One record of an address that every host has would take the whole fleet out.
        if (!card.isLoopback()
            && !address.isLinkLocalAddress()
            && !card.getName().matches("(docker|virbr).*")) {
          names.add(address.getHostAddress());
        }
      }
    }
    return names;
  }
}
