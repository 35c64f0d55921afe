# What the scheduler, the workers and the CronJob have in common. They also need the secret:
#   sh make-certificates.sh && kubectl create secret generic smapdask-tls --from-file=tls
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: smapdask-data
spec:
  accessModes: [ReadWriteMany]  # every pod reads and writes the same files
  resources:
    requests:
      storage: 4Ti
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: smapdask-environment
data:
  NUMBA_CACHE_DIR: /data/.kernels  # or each new pod compiles them
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME: tls
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/scheduler.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/scheduler.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/worker.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/worker.key
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/client.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/client.key
