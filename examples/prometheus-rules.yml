# Add this file to rule_files in prometheus.yml. docs/runbook.md says how to serve the metrics.
groups:
  # From "list --prometheus". These need no running application.
  - name: spark-gpu-guard
    rules:
      # Each incident is a series of its own, so a second one pages again, and each alert clears.
      # A row that map_batches has set aside pages nobody.
      - alert: GpuIncident
        expr: time() - gpu_guard_incident_timestamp_seconds{action!="bad_row"} < 900
        annotations:
          summary: "GPU incident {{ $labels.incident }} of {{ $labels.name }} on {{ $labels.host }}, GPU {{ $labels.gpu }}. Blame: {{ $labels.blame }}."
      - alert: GpuQuarantined
        expr: gpu_guard_quarantined{basis!="operator"}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.host }} is quarantined, by {{ $labels.basis }}."
      - alert: GpuIncidentsUnread
        expr: time() - gpu_guard_last_read_timestamp_seconds > 900 or gpu_guard_unreadable_incidents > 0 or absent(gpu_guard_last_read_timestamp_seconds)
        for: 5m
        annotations:
          summary: "list --prometheus is not running, or its user is not one of the operators."
  # From the drivers of running applications, if Prometheus scrapes them.
  - name: spark-gpu-guard-drivers
    rules:
      - alert: GpuTasksStalled
        expr: label_replace({__name__=~".*GpuGuardPlugin_stalledTasks_Value"}, "application", "$1", "__name__", "metrics_(.*)_driver_.*") > 0
        annotations:
          summary: "Tasks have stalled in {{ $labels.application }}. The driver's log has their stacks."
      - alert: GpuProtectionOff
        expr: label_replace({__name__=~".*GpuGuardPlugin_protectionOff_Value"}, "application", "$1", "__name__", "metrics_(.*)_driver_.*") > 0
        annotations:
          summary: "Part of spark-gpu-guard is off in {{ $labels.application }}. The driver's log says which."
