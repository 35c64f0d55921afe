# The workers are SLURM jobs, submitted once for all new scans, and only if there are any.
inputs: scans/*.tif
output: results/{name}.ome.zarr
table: results/fractions.csv
segment:
  classes: 2
  cluster: ../cluster-configs/slurm.yaml
