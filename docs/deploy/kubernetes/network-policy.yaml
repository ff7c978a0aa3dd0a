# Only the driver and other workers may call a worker.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wasmill-workers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: worker}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: wasmill}}
      ports:
        - {protocol: TCP, port: 4050}
---
# Only namespaces that are labelled as clients may call the API, such as Prometheus's and the ingress's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wasmill
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: driver}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {wasmill-client: "true"}}
      ports:
        - {protocol: TCP, port: 4040}
