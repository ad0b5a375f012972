# A cluster that stays up between jobs.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: riemdask
  labels: {app.kubernetes.io/part-of: riemdask}
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - {name: scratch, emptyDir: {sizeLimit: 20Gi}}
      containers:
        - name: scheduler
          image: &image riemdask:latest
          args: [dask, scheduler, --host=$(HOST), --port=8786, "--dashboard-address=$(HOST):8787"]
          env:
            - {name: HOST, value: 0.0.0.0}  # network-policy.yaml says who may connect.
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            limits: {cpu: "1", memory: 2Gi}
          securityContext: &container
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: scratch, mountPath: /tmp}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: riemdask
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: *pod
      volumes: *volumes
      containers:
        - name: worker
          image: *image
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --host=$(HOST)
            - --dashboard-address=127.0.0.1:0
            - --nthreads=2
            - --memory-limit=4GiB
          env:
            - {name: HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          envFrom:
            - secretRef: {name: riemdask-storage, optional: true}
          resources:
            limits: {cpu: "2", memory: 4Gi}
          securityContext: *container
          volumeMounts: *mounts
