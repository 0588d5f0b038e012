# How the shipped colour denoiser is tuned; see `make denoisers`.
init: dct
steps: 36000
batch_size: 4
learning_rate: 1.6e-3
min_sigma: 4
max_sigma: 60
correlated: 0.4
recolor: true
