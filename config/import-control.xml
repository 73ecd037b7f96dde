<?xml version="1.0"?>
<!DOCTYPE import-control PUBLIC "-//Checkstyle//DTD ImportControl Configuration 1.4//EN"
  "https://checkstyle.org/dtds/import_control_1_4.dtd">
<!-- What each of the plugin's packages may touch. What is not allowed here is refused. -->
<import-control pkg="io.gpuguard">
  <allow pkg="java"/>
  <allow pkg="org.jspecify"/>
  <allow pkg="org.apache.commons"/>
  <allow pkg="org.slf4j"/>

  <file name="GpuGuardPlugin">
    <allow pkg="io.gpuguard.driver" exact-match="true"/>
    <allow pkg="io.gpuguard.executor" exact-match="true"/>
    <allow pkg="org.apache.spark.api.plugin"/>
  </file>

  <subpackage name="config">
    <allow pkg="io.gpuguard.spark"/>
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

  <subpackage name="detect">
    <allow pkg="io\.gpuguard\.(shim|cudf|support)" regex="true"/>
  </subpackage>

  <subpackage name="device">
    <allow pkg="io\.gpuguard\.(shim|detect|incident|support)" regex="true"/>
  </subpackage>

  <subpackage name="executor">
    <allow pkg="io\.gpuguard\.(config|incident|detect|device|executor|shim|spark|cudf|support)" regex="true"/>
    <!-- Spark's public API. -->
    <allow pkg="org.apache.spark.api.plugin"/>
    <allow class="org\.apache\.spark\.(SparkConf|(Barrier)?TaskContext|TaskFailedReason|ExceptionFailure)" regex="true"/>
    <allow class="org.apache.spark.resource.ResourceInformation"/>
    <allow class="org.apache.spark.storage.BlockManagerId"/>
    <allow class="org.apache.spark.util.TaskFailureListener"/>
    <allow class="scala.Tuple2"/>
    <allow pkg="com.codahale.metrics"/>
    <subpackage name="evidence">
      <disallow pkg="io.gpuguard.executor" exact-match="true"/>
      <allow pkg="org.apache.logging.log4j"/>
    </subpackage>
    <subpackage name="python">
      <disallow pkg="io.gpuguard.executor" exact-match="true"/>
    </subpackage>
  </subpackage>

  <subpackage name="driver">
    <allow pkg="io\.gpuguard\.(config|incident|driver|spark|support)" regex="true"/>
    <!-- Spark's public API. -->
    <allow pkg="org.apache.spark.api.plugin"/>
    <allow class="org\.apache\.spark\.(SparkConf|SparkContext|Success\$|ExecutorLostFailure)" regex="true"/>
    <allow class="org\.apache\.spark\.scheduler\.(SparkListener\w*|TaskInfo)" regex="true"/>
    <allow pkg="com.codahale.metrics"/>

    <!-- No Spark, thread or clock. -->
    <subpackage name="policy" strategyOnMismatch="disallowed">
      <allow pkg="io\.gpuguard\.(config|incident|driver\.policy)" regex="true"/>
      <allow pkg="java.util" exact-match="true"/>
      <allow pkg="java\.util\.(function|stream)" regex="true"/>
      <allow class="java.util.concurrent.TimeUnit"/>
      <allow pkg="org.jspecify"/>
    </subpackage>

    <subpackage name="record" strategyOnMismatch="disallowed">
      <allow pkg="io\.gpuguard\.(incident|event|store|spark|support)" regex="true"/>
      <allow pkg="(java|org\.jspecify|org\.slf4j|org\.apache\.hadoop|com\.codahale\.metrics)" regex="true"/>
    </subpackage>
  </subpackage>

  <subpackage name="report">
    <allow pkg="io\.gpuguard\.(incident|event|report|store|spark|support)" regex="true"/>
    <allow class="io\.gpuguard\.(detect\.CudaCode|device\.Blamer)" regex="true"/>
    <allow pkg="(com\.fasterxml\.jackson|org\.apache\.hadoop|org\.xerial\.snappy)" regex="true"/>
  </subpackage>

  <subpackage name="quarantine">
    <allow pkg="io\.gpuguard\.(incident|store|spark|support)" regex="true"/>
    <allow class="io.gpuguard.report.Table"/>
    <allow pkg="org.apache.hadoop"/>
  </subpackage>

  <subpackage name="store">
    <allow pkg="io.gpuguard.incident"/>
    <allow pkg="(com\.fasterxml\.jackson|org\.apache\.hadoop)" regex="true"/>
  </subpackage>

  <!-- The only user of Spark's private API. -->
  <subpackage name="spark">
    <allow pkg="io.gpuguard.support"/>
    <allow pkg="(org\.apache\.spark|org\.apache\.hadoop|net\.jpountz|io\.fabric8|scala)" regex="true"/>
  </subpackage>
</import-control>
