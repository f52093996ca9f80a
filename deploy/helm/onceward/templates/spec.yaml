{{- with .Values.spec.files }}
{{- if not (hasKey . "agents.yaml") }}
{{- fail "spec.files needs a file named agents.yaml." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "onceward.metadata" (list $ "spec") | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
