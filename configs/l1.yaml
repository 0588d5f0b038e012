# 256 grey atoms of 8x8 pixels with the l1 penalty: the usual starting point.
#   dictlearn train sample_data/images/ -c configs/l1.yaml
penalty: l1
lambda: 0.15 # patches have unit norm, so this suits images of any brightness
atoms: 256
patch_size: 8
gray: true
