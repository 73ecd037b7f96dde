package io.gpuguard.cli;

import static io.gpuguard.record.Samples.incident;
import static io.gpuguard.record.Samples.throwing;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.commons.lang3.StringUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(120)
class HtmlPageTest {
  private static final String HOSTILE =
      "\"><img src=x onerror=alert(1)></pre><script>alert(2)</script>%s";

  /**
   * Loads the page in a frame, clicks the second lane's mark, and prints what a person would see.
   */
  private static final String HARNESS =
      "<!DOCTYPE html><body><iframe src=report.html width=1200 height=800></iframe><pre id=seen></pre><script>"
          + "const frame = document.querySelector('iframe');"
          + "frame.onload = () => { const page = frame.contentDocument, all = s => [...page.querySelectorAll(s)];"
          + "  const open = () => all('details[open] b').map(b => b.textContent.slice(0, 6));"
          + "  const before = open();"
          + "  frame.contentWindow.onhashchange = () => { seen.textContent = ["
          + "    'lanes=' + all('.name').map(n => n.textContent.slice(0, 6)), 'before=' + before, 'after=' + open(),"
          + "    'active=' + all('script,img,link,[onerror]').length,"
          + "    'quoted=' + page.querySelector('details[open]').innerText.includes('alert(2)</scr' + 'ipt>%s'),"
          + "    'adviceIsCutOff=' + (all('table')[0].offsetWidth > all('.scroll')[0].offsetWidth),"
          + "    'overflow=' + (page.documentElement.scrollWidth > 1200)].join(';') + ';'; };"
          + "  all('.lane')[1].querySelector('a').click(); };</script>";

  @TempDir Path temp;

  @Test
  void inChromium() throws Exception {
    boolean installed =
        new ProcessBuilder("sh", "-c", "command -v chromium").start().waitFor() == 0;
    assumeTrue(installed || System.getenv("CI") != null, "needs chromium on the PATH");
    Incident hostile = throwing(incident("a", 0), HOSTILE);
    hostile.host += HOSTILE;
    hostile.id = hostile.gpu.name = hostile.blame.advice = HOSTILE;
    Incident latest = incident("c", 1);
    latest.blame.advice = StringUtils.repeat("long_setting,", 20);
    Path input =
        Files.write(
            temp.resolve("in.json"),
            Json.write(Arrays.asList(hostile, incident("b", 1), latest)).getBytes(UTF_8));
    assertThat(new ReportRun("--html", temp.resolve("report.html"), input).status).isZero();

    Path harness = Files.write(temp.resolve("harness.html"), HARNESS.getBytes(UTF_8));
    ProcessBuilder chromium =
        new ProcessBuilder(
            "chromium",
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--allow-file-access-from-files",
            "--user-data-dir=" + temp.resolve("profile"),
            "--virtual-time-budget=5000",
            "--dump-dom",
            harness.toUri().toString());
    if (System.getProperty("user.name").equals("root")) {
      chromium.command().add(1, "--no-sandbox");
    }
    chromium
        .redirectOutput(temp.resolve("dom").toFile())
        .redirectError(temp.resolve("log").toFile())
        .start()
        .waitFor();
    assertThat(temp.resolve("dom"))
        .content(UTF_8)
        .contains(
            "lanes=host-1,host-0;before=;after=host-0;active=0;quoted=true;adviceIsCutOff=false;overflow=false;");
  }
}
