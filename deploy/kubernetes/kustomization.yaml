# docs/operations.md says which two Secrets this needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - migrate.yaml
  - worker.yaml

# Scales the workers by the depth of an event_time queue: see model.toml. Needs KEDA in the cluster.
# components: [keda]

images:
  - name: starfeed
    newName: registry.example.com/starfeed
    newTag: 0.2.0

# The ConfigMap's name follows its content, so a new model replaces the pods.
configMapGenerator:
  - name: starfeed-model
    files: [model.toml]
