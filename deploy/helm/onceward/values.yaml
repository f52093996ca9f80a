image:
  # Yours, built from deploy/Dockerfile or on top of it.
  repository: onceward
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

spec:
  # A spec in the image, beside its tools.
  path: ""
  # Or files to mount, by name. The spec among them is agents.yaml.
  files: {}

# A Secret that you create. The chart makes none, so that no credential is kept in a release.
secret:
  name: onceward
  databaseUrlKey: database-url
  redisUrlKey: redis-url
  serviceTokenKey: service-token
  # These two need not be in it.
  otherServiceTokenKey: other-service-token
  tokensKey: tokens

tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes them. Empty means no TLS.
  secretName: ""
  # Whether gRPC clients must have a certificate from the same authority.
  mutual: true

# Seconds that a stopping pod gives to calls under way. Keep it above your slowest write.
drainTimeout: 90
# Seconds that a pod goes on serving after it is told to stop, while its address is withdrawn.
stopDelay: 5

# Any other settings, for every service, such as `retention_days: 90` or `limits: {"*": {...}}`.
settings:
  log_format: json
  metrics: true

# Each service takes these unless it has its own.
defaults:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 70
  # Secrets whose keys become variables: model keys for the provider, tools' for the executor.
  envFromSecrets: []
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  serviceAccountName: ""
  nodeSelector: {}
  tolerations: []
  # Beside DNS and the other services: anywhere but the node's metadata address.
  egress:
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - namespaceSelector: {}

services:
  executor:
    resources:
      requests: {cpu: "1", memory: 512Mi}
      limits: {memory: 2Gi}
    autoscaling:
      # Needs onceward_runs_queued in the external metrics API. Zero scales on CPU alone.
      queuedRunsPerReplica: 100
  provider: {}
  router: {}
  knowledge:
    resources:
      limits: {memory: 2Gi}
  gateway:
    egress: []

migration:
  # Runs `onceward db upgrade` before each install and upgrade.
  enabled: true

networkPolicy:
  enabled: true
  # Who may call the executor, router and knowledge services.
  clients:
    - podSelector:
        matchLabels: {onceward-client: "true"}
  # Who may reach the gateway.
  gatewayClients:
    - namespaceSelector: {}
  # Who may read metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

ingress:
  # Makes an Ingress to the gateway for this host.
  host: ""
  className: ""
  tlsSecretName: ""
  annotations: {}
