#!/bin/sh
# Usage: gpu-check.sh [HOST]. The other scripts here call it, so set the next two lines for your site.
: "${SPARK_HOME:=/opt/spark}"
: "${GPU_GUARD_DIR:=hdfs:///gpu-guard}"

export SPARK_HOME SPARK_SUBMIT_OPTS="${SPARK_SUBMIT_OPTS:-} -XX:TieredStopAtLevel=1"
answer=$(timeout 60 "$(dirname "$0")/gpu-guard" quarantine "$GPU_GUARD_DIR" check "$@" | grep -E '^(OK:|ERROR )')
echo "$answer"
# By the line, because a JVM that can't start exits with 1 too.
case $answer in
  OK*) exit 0 ;;
  ERROR*) exit 1 ;;
  *) exit 3 ;;
esac
