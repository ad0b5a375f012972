# Keeps the finished tiles of job.yaml, so that a map that was cut short continues from them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: riemdask-tiles
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
