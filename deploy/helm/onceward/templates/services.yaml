{{- range $service, $_ := .Values.services }}
{{- $this := list $ $service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "onceward.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "onceward.selector" $this | nindent 4 }}
  {{- if eq $service "gateway" }}
  ports:
    - {name: http, port: 7480, targetPort: http, appProtocol: {{ ternary "http" "https" (empty $.Values.tls.secretName) }}}
  {{- else }}
  # Headless: behind one address, all of a client's calls would share a connection to one pod.
  clusterIP: None
  ports:
    - {name: grpc, port: 7433, targetPort: grpc, appProtocol: grpc}
  {{- end }}
{{- end }}
