{{/* What every object's name begins with. It leaves room for a service's name. */}}
{{- define "onceward.name" -}}
{{- $name := ternary .Release.Name (printf "%s-onceward" .Release.Name) (contains "onceward" .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "onceward.release" -}}
app.kubernetes.io/name: onceward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* This and the next two take (list ROOT SERVICE). */}}
{{- define "onceward.selector" -}}
{{ include "onceward.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "onceward.metadata" -}}
{{- $root := first . -}}
name: {{ include "onceward.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "onceward.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* A service's values over the defaults, as YAML. */}}
{{- define "onceward.values" -}}
{{- $values := (first .).Values -}}
{{- mergeOverwrite (deepCopy $values.defaults) (index $values.services (last .)) | toYaml -}}
{{- end }}

{{/* Takes (list ROOT VARIABLE KEY OPTIONAL). */}}
{{- define "onceward.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ (first .).Values.secret.name | quote }}
      key: {{ index . 2 | quote }}
      optional: {{ last . }}
{{- end }}

{{/* What the services and the migration have in common. Each takes (list ROOT VALUES). */}}
{{- define "onceward.pod" -}}
{{- $own := last . -}}
automountServiceAccountToken: false
# They would add variables that begin with ONCEWARD_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- with $own.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $own.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $own.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "onceward.container" -}}
{{- $root := first . -}}
image: {{ printf "%s:%s" $root.Values.image.repository (default $root.Chart.AppVersion $root.Values.image.tag) | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
command: [onceward]
resources: {{ toJson (last .).resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A service's variables. Each gets only the credentials that it uses. Takes (list ROOT SERVICE). */}}
{{- define "onceward.variables" -}}
{{- $root := first . -}}
{{- $service := last . -}}
{{- $values := $root.Values -}}
{{- $secret := $values.secret -}}
{{ include "onceward.secretVariable" (list $root "ONCEWARD_SERVICE_TOKEN" $secret.serviceTokenKey false) }}
{{ include "onceward.secretVariable" (list $root "ONCEWARD_OTHER_SERVICE_TOKEN" $secret.otherServiceTokenKey true) }}
{{ include "onceward.secretVariable" (list $root "ONCEWARD_TOKENS" $secret.tokensKey true) }}
{{- if has $service (list "executor" "router" "knowledge") }}
{{ include "onceward.secretVariable" (list $root "ONCEWARD_DATABASE_URL" $secret.databaseUrlKey false) }}
{{- end }}
{{- if eq $service "executor" }}
{{ include "onceward.secretVariable" (list $root "ONCEWARD_REDIS_URL" $secret.redisUrlKey false) }}
{{- end }}
{{- range $other, $_ := omit $values.services "gateway" $service }}
- name: ONCEWARD_{{ upper $other }}_ADDRESS
  value: dns:///{{ include "onceward.name" $root }}-{{ $other }}.{{ $root.Release.Namespace }}.svc:7433
{{- end }}
{{- $settings := merge (dict "drain_timeout" (toString $values.drainTimeout)) $values.settings }}
{{- if $values.tls.secretName }}
{{- $_ := merge $settings (dict "tls_cert" "/etc/onceward/tls/tls.crt" "tls_key" "/etc/onceward/tls/tls.key" "tls_ca" "/etc/onceward/tls/ca.crt") }}
{{- if and $values.tls.mutual (ne $service "gateway") }}
{{- $_ := set $settings "tls_client_ca" "/etc/onceward/tls/ca.crt" }}
{{- end }}
{{- end }}
{{- if eq $service "gateway" }}
{{- $name := printf "%s-gateway" (include "onceward.name" $root) }}
{{- $inside := printf "%s.%s" $name $root.Release.Namespace }}
{{- $hosts := list $name $inside (print $inside ".svc") (print $inside ".svc.cluster.local") }}
{{- $more := list $values.ingress.host (join "," $settings.gateway_hosts) }}
{{- $_ := set $settings "gateway_hosts" (concat $hosts (compact $more)) }}
{{- end }}
{{- range $name, $value := $settings }}
- name: ONCEWARD_{{ upper $name }}
  {{- if kindIs "string" $value }}
  value: {{ quote $value }}
  {{- else if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else }}
  value: {{ toJson $value | quote }}
  {{- end }}
{{- end }}
{{- end }}
