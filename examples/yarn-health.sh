#!/bin/sh
# Name this in yarn-site.xml, as yarn.nodemanager.health-checker.script.path.
# YARN looks for a line that begins with ERROR, but only if the script exits with 0.
"$(dirname "$0")/gpu-check.sh" || true
