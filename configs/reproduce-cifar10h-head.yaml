# Findings on two cores: real human votes (CIFAR-10H), with a small net on a fixed classifier's outputs.
# It needs the vote counts of Peterson et al. 2019, and a folder with that classifier's log-probabilities on
# the test images as train_x.npy and their labels as train_y.npy. docs/reproduction.md gives the results.
name: reproduce-cifar10h-head
seeds: [0, 1, 2, 3, 4]

data:
  source: npy
  path: ~/data/cifar10-outputs
  test_size: 0.5
  holdout: 1000

train: {epochs: 30, batch_size: 64, optimizer: adam}

models:
  head: {arch: mlp, hidden: [32]}

expert: {kind: votes, file: ~/data/cifar10h-counts.npy, resample: true, draws: 10}

defer:
  model: head
  methods: [lce, lce-two-step, compare-confidence]

report: {baseline: compare-confidence, metric: system_accuracy, percent: true}
