apiVersion: apps/v1
kind: Deployment
metadata:
  name: starfeed
  labels: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: worker}
spec:
  # On each ordered queue, one consumes and the other stands by.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: worker}
    spec:
      # A worker takes up to 20 s to finish its batch.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: worker}
      automountServiceAccountToken: false
      # A Service's variables would otherwise land among the STARFEED_ settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: starfeed
          args: [run]
          env:
            - {name: STARFEED_DATABASE_URL_FILE, value: /etc/starfeed/secrets/database-url}
            - {name: STARFEED_AMQP_URL_FILE, value: /etc/starfeed/secrets/amqp-url}
            - {name: STARFEED_MODEL, value: /etc/starfeed/model/model.toml}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            # Reading a 16 MiB message can take 900 MiB.
            limits: {cpu: "1", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /etc/starfeed/secrets, readOnly: true}
            - {name: model, mountPath: /etc/starfeed/model, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: starfeed-worker, defaultMode: 288} # 0440
        - name: model
          configMap: {name: starfeed-model}
        - name: tmp
          emptyDir: {sizeLimit: 4Gi} # Large messages wait there: up to 1 GiB a queue.
---
# For Prometheus to find every worker, those that aren't ready above all.
apiVersion: v1
kind: Service
metadata:
  name: starfeed
  labels: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: worker}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: worker}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
