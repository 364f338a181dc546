# The namespace and the secret come first: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [coordinator.yaml, readers.yaml]
images:
  - {name: baton, newName: registry.example.com/baton, newTag: devel}
