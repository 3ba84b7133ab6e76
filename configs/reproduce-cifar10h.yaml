# Findings on two cores: CIFAR-10 with real human votes (CIFAR-10H).
# It is expert-cifar10h scaled down, and needs the vote counts of Peterson et al. 2019.
# docs/reproduction.md gives the results.
name: reproduce-cifar10h
seeds: [0, 1, 2]

data:
  source: cifar10
  borrow_test: 0.5
  holdout_from: test
  holdout: 1000

train:
  epochs: 3
  batch_size: 64
  nesterov: true
  weight_decay: 5e-4

models:
  classifier: {arch: resnet8}
  second: {arch: resnet8, width: 8}

expert: {kind: votes, file: ~/data/cifar10h-counts.npy}

defer:
  model: classifier
  second_model: second
  methods:
    - lce-impute
    # The paper's rate of 1e-4 needs far more steps than these to teach the new output.
    - {method: lce-two-step, train: {lr: 0.01}}
    - compare-confidence

report: {baseline: compare-confidence, metric: system_accuracy}
