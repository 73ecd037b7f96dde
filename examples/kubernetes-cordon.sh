#!/bin/sh
# Usage: kubernetes-cordon.sh NODE... Run it every few minutes, as a user who may get and patch nodes.
# It brings back only the nodes that it cordoned itself.
for node in "$@"; do
  "$(dirname "$0")/gpu-check.sh" "$node"
  case $?/$(kubectl get node "$node" -o 'jsonpath={.spec.unschedulable}/{.metadata.annotations.gpu-guard}') in
    1//*) kubectl annotate --overwrite node "$node" gpu-guard=cordoned && kubectl cordon "$node" ;;
    0/*/cordoned) kubectl uncordon "$node" && kubectl annotate node "$node" gpu-guard- ;;
  esac
done
