<?xml version="1.0"?>
<!DOCTYPE import-control PUBLIC "-//Checkstyle//DTD ImportControl Configuration 1.4//EN"
  "https://checkstyle.org/dtds/import_control_1_4.dtd">
<!-- What each of the plugin's packages may touch. What is not allowed here is refused. -->
<import-control pkg="io.gpuguard">
  <allow pkg="java"/>
  <allow pkg="org.jspecify"/>
  <allow pkg="org.apache.commons"/>
  <allow pkg="org.slf4j"/>
  <allow pkg="io.gpuguard.support"/>

  <file name="GpuGuardPlugin">
    <allow pkg="io.gpuguard.driver" exact-match="true"/>
    <allow pkg="io.gpuguard.executor" exact-match="true"/>
    <allow pkg="org.apache.spark.api.plugin"/>
  </file>

  <subpackage name="support">
    <allow pkg="javax.management"/>
    <allow class="org.apache.spark.SparkConf"/>
  </subpackage>

  <subpackage name="config">
    <allow class="io.gpuguard.incident.Text"/>
    <allow class="org.apache.spark.SparkConf"/>
    <allow class="scala.Tuple2"/>
  </subpackage>

  <subpackage name="incident">
    <allow pkg="com.fasterxml.jackson"/>
  </subpackage>

  <subpackage name="event">
    <allow pkg="io.gpuguard.incident"/>
    <allow pkg="com.fasterxml.jackson"/>
    <allow class="org.apache.spark.scheduler.SparkListenerEvent"/>
  </subpackage>

  <subpackage name="protocol">
    <allow pkg="io.gpuguard.incident"/>
    <allow class="org\.apache\.spark\.(api\.plugin\.PluginContext|storage\.BlockManagerId)" regex="true"/>
  </subpackage>

  <subpackage name="detect">
    <allow pkg="io\.gpuguard\.(shim|cudf)" regex="true"/>
  </subpackage>

  <subpackage name="device">
    <allow pkg="io\.gpuguard\.(shim|detect|incident)" regex="true"/>
  </subpackage>

  <subpackage name="executor">
    <!-- The rooms below know nothing of the wiring above them. -->
    <disallow pkg="io.gpuguard.executor" exact-match="true"/>
    <allow pkg="io\.gpuguard\.(config|incident|protocol|detect|device|executor|shim|spark|cudf)" regex="true"/>
    <!-- Spark's public API. -->
    <allow pkg="org.apache.spark.api.plugin"/>
    <allow class="org\.apache\.spark\.(SparkConf|(Barrier)?TaskContext|TaskFailedReason|ExceptionFailure|TaskKilledException)" regex="true"/>
    <allow class="org\.apache\.spark\.(resource\.ResourceInformation|storage\.BlockManagerId|executor\.TaskMetrics|util\.TaskFailureListener)" regex="true"/>
    <allow class="org.apache.hadoop.util.ShutdownHookManager"/>
    <allow class="scala.Tuple2"/>
    <allow pkg="com.codahale.metrics"/>
    <subpackage name="python">
      <allow pkg="com.fasterxml.jackson.databind"/>
    </subpackage>
    <subpackage name="evidence">
      <allow pkg="org.apache.logging.log4j"/>
    </subpackage>
  </subpackage>

  <subpackage name="driver">
    <disallow pkg="io.gpuguard.driver" exact-match="true"/>
    <allow pkg="io\.gpuguard\.(config|incident|protocol|event|store|driver|spark)" regex="true"/>
    <!-- Spark's public API. -->
    <allow pkg="org.apache.spark.api.plugin"/>
    <allow class="org\.apache\.spark\.(SparkConf|SparkContext|SparkException|SparkStageInfo|Success\$|ExecutorLostFailure)" regex="true"/>
    <allow class="org\.apache\.spark\.scheduler\.(SparkListener\w*|TaskInfo|JobSucceeded\$)" regex="true"/>
    <allow class="org\.apache\.spark\.storage\.(BlockManagerId|RDDInfo)" regex="true"/>
    <allow class="scala.Option"/>
    <allow pkg="(org\.apache\.hadoop|com\.codahale\.metrics)" regex="true"/>

    <!-- No Spark, thread or clock. -->
    <subpackage name="policy" strategyOnMismatch="disallowed">
      <allow pkg="io\.gpuguard\.(config|incident|protocol|driver\.policy)" regex="true"/>
      <allow pkg="java.util" exact-match="true"/>
      <allow pkg="java\.util\.(function|stream)" regex="true"/>
      <allow class="java.util.concurrent.TimeUnit"/>
      <allow class="io.gpuguard.support.Latest"/>
      <allow pkg="org.apache.commons.math3"/>
      <allow pkg="org.slf4j"/>
      <allow pkg="org.jspecify"/>
    </subpackage>
  </subpackage>

  <subpackage name="report">
    <allow pkg="io\.gpuguard\.(incident|event|report|store|spark)" regex="true"/>
    <allow class="io.gpuguard.detect.CudaCode"/>
    <allow class="io.gpuguard.device.Blamer"/>
    <allow pkg="(com\.fasterxml\.jackson|org\.apache\.hadoop|org\.xerial\.snappy)" regex="true"/>
    <subpackage name="read">
      <disallow pkg="io\.gpuguard\.report\.(advice|render)" regex="true"/>
    </subpackage>
    <subpackage name="advice">
      <disallow pkg="io.gpuguard.report.render"/>
    </subpackage>
  </subpackage>

  <subpackage name="quarantine">
    <allow pkg="io\.gpuguard\.(incident|store|spark)" regex="true"/>
    <allow class="io.gpuguard.report.render.Table"/>
    <allow pkg="org.apache.hadoop"/>
  </subpackage>

  <subpackage name="store">
    <allow pkg="io\.gpuguard\.(incident|store)" regex="true"/>
    <allow pkg="(com\.fasterxml\.jackson|org\.apache\.hadoop)" regex="true"/>
  </subpackage>

  <!-- The only user of Spark's private API. -->
  <subpackage name="spark">
    <allow pkg="io.gpuguard.spark"/>
    <allow pkg="(org\.apache\.(spark|hadoop|xbean)|org\.objenesis|net\.jpountz|io\.fabric8|scala)" regex="true"/>
  </subpackage>
</import-control>
