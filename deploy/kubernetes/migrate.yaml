apiVersion: batch/v1
kind: Job
metadata:
  name: starfeed-migrate
  labels: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: migrate}
spec:
  backoffLimit: 4
  template:
    metadata:
      labels: {app.kubernetes.io/name: starfeed, app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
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
        - name: migrate
          image: starfeed
          args: [migrate]
          env:
            - {name: STARFEED_DATABASE_URL_FILE, value: /etc/starfeed/secrets/database-url}
            - {name: STARFEED_AMQP_URL_FILE, value: /etc/starfeed/secrets/amqp-url}
            - {name: STARFEED_MODEL, value: /etc/starfeed/model/model.toml}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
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
          secret: {secretName: starfeed-owner, defaultMode: 288} # 0440
        - name: model
          configMap: {name: starfeed-model}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
