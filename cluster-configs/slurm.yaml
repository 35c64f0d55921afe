# Workers as SLURM jobs. It needs the jobqueue extra. The keys are those of dask-jobqueue.
#   smapdask segment scan.tif labels.ome.zarr --cluster cluster-configs/slurm.yaml
jobqueue:
  slurm:
    jobs: 4                 # how many at a time; one that ends is replaced
    cores: 8                # for each job
    processes: 2
    memory: 16GB            # for each job
    walltime: "02:00:00"
    # queue: compute
    # account: my-project
    # interface: ib0        # the network that nodes reach this machine on
    # local-directory: $TMPDIR
    # log-directory: logs   # keeps the workers' logs
    # job-script-prologue: [module load python]
    # job-extra-directives: [--qos=normal]
