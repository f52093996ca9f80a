{{- if .Values.ingress.host }}
{{- $ingress := .Values.ingress }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "onceward.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecretName }}
  tls:
    - {hosts: [{{ quote $ingress.host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "onceward.name" . }}-gateway
                port: {name: http}
{{- end }}
