# Runs a pipeline on the cluster of dask-cluster.yaml. Name your own image.
apiVersion: v1
kind: ConfigMap
metadata:
  name: smapdask-pipeline
data:
  pipeline.yaml: |
    inputs: /data/scans/*.tif
    output: /data/results/{name}.ome.zarr
    table: /data/results/fractions.csv
    segment:
      classes: 2
      scheduler: tls://smapdask-scheduler:8786
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: smapdask-run
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0  # the next run resumes
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: run
              image: registry.example/smapdask:0.2.0
              args: [smapdask, run, /pipeline/pipeline.yaml]
              envFrom:
                - configMapRef: {name: smapdask-environment}
              resources:
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tls, mountPath: /tls, readOnly: true}
                - {name: pipeline, mountPath: /pipeline, readOnly: true}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: smapdask-data}}
            - {name: tls, secret: {secretName: smapdask-tls}}
            - {name: pipeline, configMap: {name: smapdask-pipeline}}
