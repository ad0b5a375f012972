# Schedulers and workers run the code of whoever reaches them. Admit only riemdask's own pods in
# this namespace, and the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: riemdask
spec:
  podSelector: &ours
    matchLabels: {app.kubernetes.io/part-of: riemdask}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *ours
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
