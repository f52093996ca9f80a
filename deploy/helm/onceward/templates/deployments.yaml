{{- if and .Values.spec.path .Values.spec.files }}
{{- fail "Set spec.path or spec.files, not both." }}
{{- end }}
{{- range $service, $_ := .Values.services }}
{{- $this := list $ $service }}
{{- $own := include "onceward.values" $this | fromYaml }}
{{- $isGateway := eq $service "gateway" }}
{{- $mountsSpec := and $.Values.spec.files (not $isGateway) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "onceward.metadata" $this | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "onceward.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "onceward.selector" $this | nindent 8 }}
      annotations:
        {{- if $mountsSpec }}
        checksum/spec: {{ toJson $.Values.spec.files | sha256sum }}
        {{- end }}
        prometheus.io/scrape: {{ $.Values.settings.metrics | default false | quote }}
        prometheus.io/port: "7434"
        {{- with $own.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "onceward.pod" (list $ $own) | nindent 6 }}
      # After the drain, calls that it cut short are recorded and the lease is given up.
      terminationGracePeriodSeconds: {{ add $.Values.stopDelay $.Values.drainTimeout 20 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "onceward.selector" $this | nindent 14 }}
      containers:
        - name: {{ $service }}
          {{- include "onceward.container" (list $ $own) | nindent 10 }}
          args:
            - serve
            {{- if $mountsSpec }}
            - /etc/onceward/spec/agents.yaml
            {{- else if and $.Values.spec.path (not $isGateway) }}
            - {{ quote $.Values.spec.path }}
            {{- end }}
            - --only={{ $service }}
            - {{ ternary "--http=0.0.0.0:7480" "--listen=0.0.0.0:7433" $isGateway }}
            - --monitor=0.0.0.0:7434
          ports:
            - {{ ternary "{name: http, containerPort: 7480}" "{name: grpc, containerPort: 7433}" $isGateway }}
            - {name: monitor, containerPort: 7434}
          env:
            {{- include "onceward.variables" $this | nindent 12 }}
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $own.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          startupProbe:
            httpGet: {path: /health/ready, port: monitor}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /health/ready, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a restart turns writes under way into unknown ones.
          livenessProbe:
            httpGet: {path: /health/live, port: monitor}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 12
          lifecycle:
            preStop:
              sleep: {seconds: {{ $.Values.stopDelay }}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $mountsSpec }}
            - {name: spec, mountPath: /etc/onceward/spec, readOnly: true}
            {{- end }}
            {{- if $.Values.tls.secretName }}
            - {name: tls, mountPath: /etc/onceward/tls, readOnly: true}
            {{- end }}
            {{- with $own.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $mountsSpec }}
        - name: spec
          configMap: {name: {{ include "onceward.name" $ }}-spec}
        {{- end }}
        {{- with $.Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- with $own.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
