# Experts: linear models on two groups of Gaussians, with an expert fitted on one group.
# The setting of Mozannar and Sontag 2020. Each seed draws its own distribution.
name: expert-gaussians
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]

data:
  source: gaussians
  gaussians: {train: 1250, test: 1000, dimensions: 10}
  holdout: 250

train:
  epochs: 100
  batch_size: 100
  lr: 0.1
  weight_decay: 0

models:
  linear: {arch: linear}

expert: {kind: model, model: linear, group: 1}

defer:
  model: linear
  methods:
    - lce
    - {method: lce, alpha: 0, name: lce-zero}
    - {method: lce, alpha: [0, 0.25, 0.5, 0.75, 1], name: lce-tuned}
    - lsh
    - compare-confidence
    - learned-oracle
    - mixture-of-experts

report: {baseline: compare-confidence, metric: system_accuracy}
