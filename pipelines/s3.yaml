# Scans and results in a bucket. It needs the s3 extra, and takes the usual AWS_* variables.
inputs: s3://my-bucket/scans/*.zarr
output: s3://my-bucket/results/{name}.ome.zarr
table: s3://my-bucket/results/fractions.csv
segment:
  classes: 2
