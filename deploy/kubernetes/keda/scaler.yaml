apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: starfeed
spec:
  scaleTargetRef: {name: starfeed}
  # Never 0: the same pods serve the ordered queues and the metrics.
  minReplicaCount: 2
  maxReplicaCount: 4
  triggers:
    # One for each queue with ordering = "event_time". On any other, more workers only stand by.
    - type: rabbitmq
      metadata:
        protocol: amqp
        queueName: order
        mode: QueueLength
        value: "10000"
      authenticationRef: {name: starfeed}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: starfeed
spec:
  # KEDA connects from its own namespace, so the URL needs the broker's full host name.
  secretTargetRef:
    - {parameter: host, name: starfeed-worker, key: amqp-url}
    # For a private CA, add these. The Secret's key `tls` must hold the word enable.
    # - {parameter: tls, name: starfeed-worker, key: tls}
    # - {parameter: ca, name: starfeed-worker, key: ca.pem}
