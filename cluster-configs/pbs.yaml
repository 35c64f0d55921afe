# Workers as PBS jobs. It needs the jobqueue extra. The keys are those of dask-jobqueue.
#   smapdask segment scan.tif labels.ome.zarr --cluster cluster-configs/pbs.yaml
jobqueue:
  pbs:
    jobs: 4                 # how many at a time; one that ends is replaced
    cores: 8                # for each job
    processes: 2
    memory: 16GB            # for each job
    walltime: "02:00:00"
    # queue: workq
    # account: my-project
    # resource-spec: nodes=1:ppn=8,mem=16gb   # for Torque; the default suits PBS Pro
    # interface: ib0        # the network that nodes reach this machine on
    # local-directory: $TMPDIR
    # log-directory: logs   # keeps the workers' logs
    # job-script-prologue: [module load python]
