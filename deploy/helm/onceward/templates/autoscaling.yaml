{{- range $service, $_ := .Values.services }}
{{- $this := list $ $service }}
{{- $scaling := (include "onceward.values" $this | fromYaml).autoscaling }}
{{- if $scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "onceward.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "onceward.name" $ }}-{{ $service }}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}
    {{- if and (eq $service "executor") $scaling.queuedRunsPerReplica }}
    {{- if not $.Values.settings.metrics }}
    {{- fail "Scaling on the queue needs settings.metrics." }}
    {{- end }}
    - type: External
      external:
        metric: {name: onceward_runs_queued}
        target: {type: AverageValue, averageValue: {{ int $scaling.queuedRunsPerReplica | quote }}}
    {{- end }}
  behavior:
    # An empty queue says that there are enough executors, not that there are too many.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
{{- end }}
{{- end }}
