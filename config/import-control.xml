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
    <allow class="io.gpuguard.record.Text"/>
    <allow class="org.apache.spark.SparkConf"/>
    <allow class="scala.Tuple2"/>
  </subpackage>

  <subpackage name="record">
    <allow pkg="io.gpuguard.record"/>
    <allow pkg="(com\.fasterxml\.jackson|org\.apache\.hadoop)" regex="true"/>
  </subpackage>

  <subpackage name="event">
    <allow pkg="io.gpuguard.record"/>
    <allow pkg="com.fasterxml.jackson"/>
    <allow class="org.apache.spark.scheduler.SparkListenerEvent"/>
  </subpackage>

  <subpackage name="protocol">
    <allow pkg="io.gpuguard.record"/>
    <allow class="org\.apache\.spark\.(api\.plugin\.PluginContext|storage\.BlockManagerId)" regex="true"/>
  </subpackage>

  <subpackage name="device">
    <allow pkg="io\.gpuguard\.(shim|record)" regex="true"/>
  </subpackage>

  <!-- No Spark, thread or clock. -->
  <subpackage name="policy" strategyOnMismatch="disallowed">
    <allow pkg="io\.gpuguard\.(config|record|protocol|policy)" regex="true"/>
    <allow pkg="java.util" exact-match="true"/>
    <allow pkg="java\.util\.(function|stream)" regex="true"/>
    <allow class="java.util.concurrent.TimeUnit"/>
    <allow class="io.gpuguard.support.Latest"/>
    <allow pkg="org.apache.commons.math3"/>
    <allow pkg="org.slf4j"/>
    <allow pkg="org.jspecify"/>
  </subpackage>

  <!-- Both ends of the drain. The driver and the executor call it, and it calls neither. -->
  <subpackage name="drain">
    <allow class="io.gpuguard.task.TaskStopper"/>
    <allow pkg="io\.gpuguard\.(config|record|protocol|spark|drain)" regex="true"/>
    <allow class="org\.apache\.spark\.(SparkContext|storage\.BlockManagerId)" regex="true"/>
  </subpackage>

  <subpackage name="child">
    <allow class="io\.gpuguard\.task\.RunningTasks?" regex="true"/>
    <allow pkg="io\.gpuguard\.(config|record|protocol|device|child|shim|spark)" regex="true"/>
    <allow class="org.apache.spark.SparkConf"/>
    <allow pkg="com.fasterxml.jackson"/>
  </subpackage>

  <!-- An executor's running tasks, and how they are stopped. -->
  <subpackage name="task">
    <allow pkg="io\.gpuguard\.(config|record|device|task|shim|spark|cudf)" regex="true"/>
    <allow class="org\.apache\.spark\.(Barrier)?TaskContext" regex="true"/>
  </subpackage>

  <!-- Both ends of the stall watch. -->
  <subpackage name="stall">
    <allow class="io\.gpuguard\.(child\.Children|device\.Watchdog)" regex="true"/>
    <allow pkg="io\.gpuguard\.(config|record|protocol|task|spark)" regex="true"/>
    <allow class="org.apache.spark.api.plugin.PluginContext"/>
  </subpackage>

  <subpackage name="executor">
    <allow class="io.gpuguard.child.Children"/>
    <allow pkg="io\.gpuguard\.(config|record|protocol|device|drain|executor|stall|task|shim|spark|cudf)" regex="true"/>
    <!-- Spark's public API. -->
    <allow pkg="org.apache.spark.api.plugin"/>
    <allow class="org\.apache\.spark\.(SparkConf|(Barrier)?TaskContext|TaskFailedReason|ExceptionFailure|TaskKilledException)" regex="true"/>
    <allow class="org\.apache\.spark\.(resource\.ResourceInformation|storage\.BlockManagerId|util\.TaskFailureListener)" regex="true"/>
    <allow class="org.apache.hadoop.util.ShutdownHookManager"/>
    <allow pkg="(com\.codahale\.metrics|com\.fasterxml\.jackson|org\.apache\.logging\.log4j)" regex="true"/>
  </subpackage>

  <subpackage name="driver">
    <allow pkg="io\.gpuguard\.(config|record|protocol|event|policy|drain|driver|stall|spark)" regex="true"/>
    <!-- Spark's public API. -->
    <allow pkg="org.apache.spark.api.plugin"/>
    <allow class="org\.apache\.spark\.(SparkConf|SparkContext|SparkStageInfo|Success\$|ExecutorLostFailure|Task(End|Failed)Reason)" regex="true"/>
    <allow class="io.gpuguard.device.Blamer"/>
    <allow class="org\.apache\.spark\.scheduler\.(SparkListener\w*|TaskInfo|JobSucceeded\$)" regex="true"/>
    <allow class="org.apache.spark.storage.BlockManagerId"/>
    <allow class="scala.Option"/>
    <allow pkg="(org\.apache\.hadoop|com\.codahale\.metrics)" regex="true"/>
  </subpackage>

  <subpackage name="cli">
    <allow pkg="io\.gpuguard\.(record|event|device|spark|cli)" regex="true"/>
    <allow pkg="(com\.fasterxml\.jackson|org\.apache\.hadoop|org\.xerial\.snappy)" regex="true"/>
  </subpackage>

  <!-- These hold only the main classes that users name on the command line. -->
  <subpackage name="(report|quarantine)" regex="true">
    <allow pkg="io.gpuguard.cli"/>
  </subpackage>

  <!-- The only user of Spark's private API. -->
  <subpackage name="spark">
    <allow pkg="io.gpuguard.spark"/>
    <allow class="io.gpuguard.protocol.MovedOutputs"/>
    <allow pkg="(org\.apache\.(spark|hadoop|xbean)|com\.codahale\.metrics|org\.objenesis|net\.jpountz|io\.fabric8|scala)" regex="true"/>
  </subpackage>
</import-control>
