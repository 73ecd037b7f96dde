package io.gpuguard.it.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyPairGenerator;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import org.apache.commons.io.IOUtils;

/** A real etcd, API server and scheduler, on loopback. Its nodes are only API objects. */
public final class Kubernetes implements AutoCloseable {
  public static final String PODS = "/api/v1/namespaces/default/pods";

  public final String server = "https://127.0.0.1:" + Standalone.freePort();
  public final String token = UUID.randomUUID().toString();
  public final String proxy = "http://127.0.0.1:" + Standalone.freePort();
  private final Path directory;
  private final List<Process> daemons = new ArrayList<>();

  public Kubernetes(Path directory) throws Exception {
    this.directory = directory;
    Files.write(directory.resolve("tokens"), (token + ",test,1,system:masters").getBytes(UTF_8));
    byte[] key = KeyPairGenerator.getInstance("RSA").generateKeyPair().getPrivate().getEncoded();
    String pem = "-----BEGIN %1$s-----\n%2$s\n-----END %1$s-----\n";
    Files.write(
        directory.resolve("key"),
        String.format(pem, "PRIVATE KEY", Base64.getMimeEncoder().encodeToString(key))
            .getBytes(UTF_8));
    String etcd = "http://127.0.0.1:" + Standalone.freePort();
    start(
        "etcd",
        "--listen-client-urls=" + etcd,
        "--advertise-client-urls=" + etcd,
        "--listen-peer-urls=http://127.0.0.1:" + Standalone.freePort());
    start(
        "kube-apiserver",
        "--etcd-servers=" + etcd,
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--secure-port=" + new URL(server).getPort(),
        "--cert-dir=certificates",
        "--token-auth-file=tokens",
        "--service-account-issuer=" + server,
        "--service-account-key-file=key",
        "--service-account-signing-key-file=key",
        "--endpoint-reconciler-type=none",
        "--feature-gates=WatchList=false",
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition");
    start(
        "kubectl",
        "proxy",
        "--port=" + new URL(proxy).getPort(),
        "--server=" + server,
        "--token=" + token,
        "--insecure-skip-tls-verify");
    Cluster.await().ignoreExceptions().until(() -> get("/api/v1/namespaces/default").has("status"));
    start("kube-scheduler", "--master=" + proxy, "--secure-port=0", "--leader-elect=false");
  }

  private void start(String program, String... arguments) throws IOException {
    ProcessBuilder command = new ProcessBuilder(System.getenv("KUBERNETES") + "/bin/" + program);
    Collections.addAll(command.command(), arguments);
    // Keeps them from any real cluster that this user has, and from any proxy.
    command.environment().clear();
    command.environment().put("HOME", directory.toString());
    daemons.add(
        command
            .directory(directory.toFile())
            .redirectErrorStream(true)
            .redirectOutput(directory.resolve(program + ".log").toFile())
            .start());
  }

  /** Its one GPU is the simulated one of the same number. */
  public void addNode(int number) throws IOException {
    String has = "{'cpu':'8','memory':'16Gi','pods':'50','nvidia.com/gpu':'1'}";
    String node = "{'metadata':{'name':'node-%d'},'status':{'capacity':%s,'allocatable':%2$s}}";
    send("POST", "/api/v1/nodes", String.format(node, number, has).replace('\'', '"'));
  }

  public JsonNode get(String path) throws IOException {
    return send("GET", path, "");
  }

  public JsonNode send(String method, String path, Object body) throws IOException {
    HttpURLConnection request = (HttpURLConnection) new URL(proxy + path).openConnection();
    request.setRequestMethod(method);
    if (!body.equals("")) {
      request.setDoOutput(true);
      request.setRequestProperty("Content-Type", "application/json");
      request.getOutputStream().write(body.toString().getBytes(UTF_8));
    }
    try (InputStream answer = request.getInputStream()) {
      return Observer.parse(IOUtils.toString(answer, UTF_8));
    }
  }

  @Override
  public void close() throws InterruptedException {
    for (Process daemon : daemons) {
      daemon.destroyForcibly().waitFor();
    }
  }
}
