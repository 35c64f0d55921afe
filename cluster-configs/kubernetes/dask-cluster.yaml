# It needs the Dask Kubernetes operator, and shared.yaml. Name your own image in both places.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: smapdask
spec:
  scheduler:
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: registry.example/smapdask:0.2.0
          args: [dask, scheduler, --protocol, tls, --no-dashboard]
          env:  # the operator needs the HTTP port, which has no password, so it serves only this
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: '["distributed.http.health"]'
          envFrom:
            - configMapRef: {name: smapdask-environment}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          resources:
            limits: {cpu: "1", memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: smapdask-data}}
        - {name: tls, secret: {secretName: smapdask-tls}}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: smapdask
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: registry.example/smapdask:0.2.0
          args:
            - dask
            - worker
            - tls://smapdask-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=4
            - --memory-limit=7GiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          envFrom:
            - configMapRef: {name: smapdask-environment}
          resources:
            limits: {cpu: "4", memory: 8Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: smapdask-data}}
        - {name: tls, secret: {secretName: smapdask-tls}}
