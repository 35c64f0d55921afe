# Worker processes on this machine. Plain threads, without --cluster, start faster.
#   smapdask segment scan.tif labels.ome.zarr --cluster cluster-configs/local.yaml
local:
  cores: 2        # in all; default: every core
  processes: 2
  memory: 4GB     # in all; default: what the machine allows

distributed:      # any of Dask's settings
  worker:
    memory:
      spill: 0.8
