# Every part of the optimiser, switched on. The defaults need none of this.
#   dictlearn train sample_data/images/ -c configs/mbsgd.yaml
batch_size: 256

learning_rate: 0.1
learning_rate_decay: 0.995 # after each step, down to the floor below
min_learning_rate: 1e-3

momentum: 0.5
momentum_gain: 1e-3 # after each step, up to the cap below
max_momentum: 0.8
nesterov: true

min_gain: 0.1 # per-weight gains; both 1 turns them off
max_gain: 10

# Training stops at the first of these.
epochs: 2
max_time: 60
tol: 1e-4
patience: 5
