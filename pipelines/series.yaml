# A time series of one sample, each scan a folder of slices that the scanner fills slowly.
inputs: scans/*/recon
output: results/{folder}.ome.zarr
table: results/fractions.csv
series-model: results/model.json  # fitted on the first scan, and applied to all
settle: 10m                       # a scan that changed more recently waits for the next run
segment:
  names: [pore, solid]
  mask: masks/{folder}.tif
  spacing: 2.5
  unit: um
