# How the shipped grey denoiser is tuned; see `make denoisers`.
init: dct
steps: 64000
learning_rate: 1.3e-3
min_sigma: 4
max_sigma: 60
correlated: 0.12
recolor: true
