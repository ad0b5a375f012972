# Fits the number of workers of cluster.yaml to the work.
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: riemdask
spec:
  cluster: riemdask
  minimum: 1
  maximum: 32
