# kubectl apply -k deploy/kubernetes. docs/deployment.md says what to prepare.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, workers.yaml, producer.yaml, node-agent.yaml, dashboard.yaml]
images:
  - {name: shardmill, newName: registry.example.com/shardmill, newTag: latest}
