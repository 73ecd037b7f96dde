package io.gpuguard.support;

import java.lang.management.ManagementFactory;
import javax.management.InstanceNotFoundException;
import javax.management.JMException;
import javax.management.ObjectName;
import javax.management.RuntimeMBeanException;
import javax.management.StandardMBean;

/**
 * Lets {@code GpuGuard.verify()} find the executor's check. It is an MBean and not a static field,
 * because Spark may load the plugin's jar again for each session, and a second copy of the field
 * would be empty.
 */
public final class VerifyHook {
  private static final String NAME = "io.gpuguard:type=Verify";

  private VerifyHook() {}

  public static void register(Runnable check) throws JMException {
    unregister();
    ManagementFactory.getPlatformMBeanServer()
        .registerMBean(new StandardMBean(check, Runnable.class), new ObjectName(NAME));
  }

  public static void unregister() throws JMException {
    try {
      ManagementFactory.getPlatformMBeanServer().unregisterMBean(new ObjectName(NAME));
    } catch (InstanceNotFoundException neverRegistered) {
      // The bean is already gone.
    }
  }

  public static void run() {
    try {
      ManagementFactory.getPlatformMBeanServer().invoke(new ObjectName(NAME), "run", null, null);
    } catch (InstanceNotFoundException noPlugin) {
      // The plugin is not running in this JVM.
    } catch (RuntimeMBeanException e) {
      throw e.getTargetException();
    } catch (JMException e) {
      throw new IllegalStateException(e);
    }
  }
}
