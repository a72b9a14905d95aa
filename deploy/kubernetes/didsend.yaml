# Two gateways on a PostgreSQL ledger that you provide. Set `image` in both places, describe your
# vendor below, and create the secret first:
#
#   kubectl create secret generic didsend --from-env-file=secrets.env
#
# It holds DATABASE_URL, POSTMARK_SERVER_TOKEN, SHOP_KEY, ON_CALL_TOKEN and SECOND_TOKEN.
apiVersion: v1
kind: ConfigMap
metadata:
  name: didsend
data:
  didsend.toml: |
    listen = "0.0.0.0:8080"
    metrics_listen = "0.0.0.0:9464"
    database = "${DATABASE_URL}"

    [vendors.mail]
    kind = "postmark"
    server_token = "${POSTMARK_SERVER_TOKEN}"
    from = "shop@shop.example"

    [tenants.shop]
    api_keys = ["${SHOP_KEY}"]

    [operators]
    on-call = { token = "${ON_CALL_TOKEN}", role = "operator" }
    second = { token = "${SECOND_TOKEN}", role = "operator" }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: didsend
spec:
  replicas: 2
  selector:
    matchLabels: { app: didsend }
  template:
    metadata:
      labels: { app: didsend }
    spec:
      # Longer than any vendor's `timeout`, or a stop leaves the calls in flight UNKNOWN.
      # This also covers SMTP's `reply_timeout`. A stop ends as soon as the calls have.
      terminationGracePeriodSeconds: 720
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      # Pods that start at once take turns to migrate.
      initContainers:
        - name: migrate
          image: registry.example/didsend:0.2.0
          args: [migrate]
          envFrom: [{ secretRef: { name: didsend } }]
          volumeMounts: [{ name: config, mountPath: /etc/didsend }]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: gateway
          image: registry.example/didsend:0.2.0
          args: [serve, --no-migrate, --log-format, json]
          envFrom: [{ secretRef: { name: didsend } }]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
            failureThreshold: 6
          # No limit on memory: a gateway that is killed leaves its calls in flight UNKNOWN.
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          volumeMounts:
            - { name: config, mountPath: /etc/didsend }
            # For statements that come through the API, and prefetched messages that must wait.
            - { name: scratch, mountPath: /tmp }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - { name: config, configMap: { name: didsend } }
        - { name: scratch, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: didsend
spec:
  selector: { app: didsend }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: didsend
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: didsend }
