#!/bin/sh
# Usage: gpu-check.sh [HOST]. The other scripts here call it, so set the next two lines for your site.
: "${SPARK_HOME:=/opt/spark}"
: "${GPU_GUARD_DIR:=hdfs:///gpu-guard}"

answer=$(timeout 60 "$SPARK_HOME/bin/spark-submit" --master local --deploy-mode client \
  --driver-memory 256m --driver-java-options -XX:TieredStopAtLevel=1 \
  --class io.gpuguard.quarantine.Main "$SPARK_HOME"/jars/spark-gpu-guard*.jar "$GPU_GUARD_DIR" check "$@" |
  grep -E '^(OK:|ERROR )')
echo "$answer"
# By the line, because a JVM that can't start exits with 1 too.
case $answer in
  OK*) exit 0 ;;
  ERROR*) exit 1 ;;
  *) exit 3 ;;
esac
