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
  # For a private CA, add {parameter: ca, name: starfeed-worker, key: ca.pem} here,
  # and `tls: enable` to the trigger's metadata.
  secretTargetRef:
    - {parameter: host, name: starfeed-worker, key: amqp-url}
