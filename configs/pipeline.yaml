# One file for a whole colour pipeline. Keys under a command's name apply to that command alone.
#   dictlearn extract-patches sample_data/images/ -c configs/pipeline.yaml
#   dictlearn train patches.h5 -c configs/pipeline.yaml
#   dictlearn show-atoms dictionary.h5 -c configs/pipeline.yaml
patch_size: 6
color: true # grey images among the inputs count as colour
seed: 1

extract-patches:
  max_patches: 100000

train:
  atoms: 196
  lambda: 0.1

show-atoms:
  zoom: 8
