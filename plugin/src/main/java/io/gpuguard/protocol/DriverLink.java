package io.gpuguard.protocol;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.Serializable;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.spark.api.plugin.PluginContext;

/** Sends an executor's messages to the driver. */
public interface DriverLink {
  /** May block for minutes. Throws if the driver has gone, or its half of the plugin is off. */
  <A extends Serializable> A ask(Question<A> question) throws Exception;

  /** Answers travel as bytes: an executor's RPC layer can't see classes from {@code --jars}. */
  static byte[] pack(Serializable answer) {
    return SerializationUtils.serialize(answer);
  }

  static DriverLink through(PluginContext context) {
    return new DriverLink() {
      @Override
      @SuppressWarnings("unchecked")
      public <A extends Serializable> A ask(Question<A> question) throws Exception {
        byte[] answer = (byte[]) context.ask(question);
        if (answer == null) {
          throw new IOException(
              "spark-gpu-guard is not running on the driver, or has logged an error there");
        }
        return (A) new ObjectInputStream(new ByteArrayInputStream(answer)).readObject();
      }
    };
  }
}
