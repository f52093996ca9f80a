{{- if .Values.migration.enabled }}
{{- $own := .Values.defaults }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "onceward.metadata" (list . "migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "onceward.selector" (list . "migration") | nindent 8 }}
    spec:
      {{- include "onceward.pod" (list . $own) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migration
          {{- include "onceward.container" (list . $own) | nindent 10 }}
          args: [db, upgrade]
          env:
            {{- include "onceward.secretVariable" (list . "ONCEWARD_DATABASE_URL" .Values.secret.databaseUrlKey false) | nindent 12 }}
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts: {{ toJson $own.volumeMounts }}
      volumes: {{ toJson $own.volumes }}
{{- end }}
