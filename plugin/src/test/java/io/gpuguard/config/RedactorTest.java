package io.gpuguard.config;

import static org.assertj.core.api.Assertions.assertThat;

import org.apache.spark.SparkConf;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RedactorTest {
  private final Redactor redactor =
      new Redactor(
          new SparkConf(false)
              .set("spark.redaction.string.regex", "\\d{3}-\\d{2}-\\d{4}")
              .set("spark.hadoop.fs.s3a.secret.key", "wJalrXUtn")
              .set("spark.security.token.enabled", "true"));

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "error: password=hunter2 for bob|error: password=# for bob",
        "jdbc:x://db?user=bob&Password=a,b;c&ssl=true|jdbc:x://db?user=bob&Password=#&ssl=true",
        "{\"api_token\": \"two words\", \"n\": 1}|{\"api_token\": #, \"n\": 1}",
        "{\\\"password\\\":\\\"a b\\\"}|{\\\"password\\\":#}",
        "\"secret\":\"ab\\\"cd\" end|\"secret\":# end",
        "X-Auth-Token: Bearer abc.def|X-Auth-Token: #",
        "row 078-05-1120 is bad|row # is bad",
        "denied for wJalrXUtn/bucket|denied for #/bucket",
        "unexpected token at 3, true|unexpected token at 3, true"
      })
  void masksSecretsAndNothingElse(String text, String expected) {
    assertThat(redactor.redact(text)).isEqualTo(expected.replace("#", "*********(redacted)"));
  }
}
