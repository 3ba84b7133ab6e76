# Findings on two cores: CIFAR-10 with an expert who knows 2, 5 or 8 classes.
# It is expert-cifar10 scaled down. docs/reproduction.md gives the results.
name: reproduce-expert-classes
seeds: [0, 1, 2]

data:
  source: cifar10
  train_size: 10000
  holdout: 5000

train:
  epochs: 8
  batch_size: 64
  nesterov: true
  weight_decay: 5e-4

models:
  classifier: {arch: resnet8}
  second: {arch: resnet8, width: 8}

expert: {kind: classes, first: 5}

defer:
  model: classifier
  second_model: second
  methods:
    - lce
    - {method: lce, alpha: 0.5, name: lce-half}
    - compare-confidence
    - learned-oracle

sweep:
  expert.first: [2, 5, 8]

report: {baseline: compare-confidence, metric: system_accuracy}
