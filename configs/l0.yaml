# A fixed number of atoms per patch, starting from an overcomplete DCT.
#   dictlearn train sample_data/images/ -c configs/l0.yaml
penalty: l0
sparsity: 6
init: dct
gray: true
