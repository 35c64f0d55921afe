# TLS with certificates of your own, from make-certificates.sh. For a scheduler that you run
# yourself, start it, its workers and smapdask in this folder, each with DASK_CONFIG=tls.yaml.
# As a --cluster file it starts a local cluster; its section also fits in the other files.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: tls/ca.pem
      scheduler: {cert: tls/scheduler.pem, key: tls/scheduler.key}
      worker: {cert: tls/worker.pem, key: tls/worker.key}
      client: {cert: tls/client.pem, key: tls/client.key}
