apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [scaler.yaml]

# Otherwise each `kubectl apply` would undo the scaler's choice.
patches:
  - target: {kind: Deployment, name: starfeed}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
