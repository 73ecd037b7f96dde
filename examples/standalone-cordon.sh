#!/bin/sh
# Usage: standalone-cordon.sh spark://MASTER:7077. Run it on each host every few minutes, as the worker's user.
# Stopping the worker ends its executors. It starts only a worker that it stopped itself.
: "${SPARK_HOME:=/opt/spark}"
master=${1:?name the master}
mark=$HOME/.gpu-guard-stopped-$(hostname)
worker() { action=$1; shift; "$SPARK_HOME/sbin/spark-daemon.sh" "$action" org.apache.spark.deploy.worker.Worker 1 "$@"; }

"$(dirname "$0")/gpu-check.sh"
case $? in
  1) if worker status; then touch "$mark" && worker stop; fi ;;
  0) if [ -e "$mark" ]; then worker start "$master" && rm "$mark"; fi ;;
esac
