package io.gpuguard.spark;

import io.fabric8.kubernetes.api.model.Container;
import io.fabric8.kubernetes.api.model.ContainerBuilder;
import io.fabric8.kubernetes.api.model.EnvVar;
import io.fabric8.kubernetes.api.model.EnvVarSource;
import io.fabric8.kubernetes.api.model.ObjectFieldSelector;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.k8s.SparkPod;
import org.apache.spark.deploy.k8s.features.KubernetesFeatureConfigStep;
import org.apache.spark.util.Utils;

/** Has Kubernetes tell each executor its node's name. Spark knows only the pod's address. */
public final class NodeNameStep implements KubernetesFeatureConfigStep {
  private static final String STEPS = "spark.kubernetes.executor.pod.featureSteps";

  /** Tries the step first, as Spark will: one that failed would leave no pod to start. */
  public static void addTo(SparkConf conf) throws ReflectiveOperationException {
    String name = NodeNameStep.class.getName();
    Class.forName(name, true, Utils.getContextOrSparkClassLoader())
        .asSubclass(KubernetesFeatureConfigStep.class)
        .getConstructor()
        .newInstance()
        .configurePod(SparkPod.initialPod());
    String others = conf.get(STEPS, "").trim();
    conf.set(STEPS, others.isEmpty() ? name : others + "," + name);
  }

  @Override
  public SparkPod configurePod(SparkPod pod) {
    Container container = new ContainerBuilder(pod.container()).build();
    if (container.getEnv().stream()
        .noneMatch(v -> Introspection.HOST_VARIABLE.equals(v.getName()))) {
      EnvVarSource node = new EnvVarSource();
      node.setFieldRef(new ObjectFieldSelector("v1", "spec.nodeName"));
      container.getEnv().add(new EnvVar(Introspection.HOST_VARIABLE, null, node));
    }
    return new SparkPod(pod.pod(), container);
  }
}
