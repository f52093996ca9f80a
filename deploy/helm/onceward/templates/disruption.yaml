{{- range $service, $_ := .Values.services }}
{{- $this := list $ $service }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "onceward.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "onceward.selector" $this | nindent 6 }}
{{- end }}
