{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $release := dict "podSelector" (dict "matchLabels" (include "onceward.release" . | fromYaml)) }}
{{- range $service, $_ := .Values.services }}
{{- $this := list $ $service }}
{{- $isGateway := eq $service "gateway" }}
{{- $clients := concat (list $release) (ternary list $policy.clients (eq $service "provider")) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "onceward.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "onceward.selector" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with no peers would admit everyone, so it is left out instead.
  ingress:
    {{- with ternary $policy.gatewayClients $clients $isGateway }}
    - from: {{ toJson . }}
      ports: [{port: {{ ternary 7480 7433 $isGateway }}}]
    {{- end }}
    {{- with $policy.scrapers }}
    - from: {{ toJson . }}
      ports: [{port: 7434}]
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: [{{ toJson $release }}]
      ports: [{port: 7433}]
    {{- with (include "onceward.values" $this | fromYaml).egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
