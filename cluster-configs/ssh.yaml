# Workers on machines that `ssh HOST` reaches without a password. They must mount the scans, the
# output and your home folder under the same paths as this machine.
#   smapdask segment scan.tif labels.ome.zarr --cluster cluster-configs/ssh.yaml
ssh:
  hosts: [node1, node2]     # as in ~/.ssh/config, or USER@HOST
  cores: 8                  # for each host; default: all of them
  processes: 2
  memory: 16GB              # for each host; default: what it allows
  # python: ~/venv/bin/python         # default: the same path as here
  # ssh-options: [-p, 2222]
  # shared-temp-directory: /data/tmp  # in place of your home folder
  # scheduler-options: {host: 192.0.2.1}  # the address that hosts reach this machine on
