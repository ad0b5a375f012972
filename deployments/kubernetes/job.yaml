# One map, on a cluster that the operator deletes afterwards.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: riemdask-map
  labels: {app.kubernetes.io/part-of: riemdask}
spec:
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: &pod
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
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
            dask.org/cluster-name: riemdask-map
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
      worker:
        replicas: 8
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
              envFrom: &storage
                - secretRef: {name: riemdask-storage, optional: true}
              resources:
                limits: {cpu: "2", memory: 4Gi}
              securityContext: *container
              volumeMounts: *mounts
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: *pod
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 20Gi}}
        - {name: tiles, persistentVolumeClaim: {claimName: riemdask-tiles}}
      containers:
        - name: runner
          image: *image
          args: [riemdask, map, $(CUBE), --model=$(MODEL), --output=$(MAP)]
          env:
            - {name: CUBE, value: "s3://my-bucket/cube.zarr"}
            - {name: MODEL, value: "s3://my-bucket/crops.model"}
            - {name: MAP, value: "s3://my-bucket/crops.tif"}
            - {name: TMPDIR, value: /tiles}  # Finished tiles must outlive the pod.
            # The scheduler's pod may still be waiting for a node or for its image.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 600s}
          envFrom: *storage
          resources:
            limits: {cpu: "1", memory: 2Gi}
          securityContext: *container
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tiles, mountPath: /tiles}
