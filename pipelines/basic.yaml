# Segments each TIFF stack in scans/. Paths are relative to this file.
#   smapdask run basic.yaml
inputs: scans/*.tif
output: results/{name}.ome.zarr
table: results/fractions.csv
segment:                      # any option of `smapdask segment`
  classes: 2
