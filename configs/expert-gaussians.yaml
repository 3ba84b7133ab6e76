# Experts: linear models on two groups of Gaussians, with an expert fitted on one group.
# The setting of Mozannar and Sontag 2020. Each seed draws its own distribution, and the groups' shares.
name: expert-gaussians
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
        20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39]

data:
  source: gaussians
  gaussians: {train: 1250, test: 1000, dimensions: 10, group_share: [0.02, 0.98]}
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
    - {method: compare-confidence, own_confidence: true, name: own-confidence}   # the authors' baseline
    - compare-confidence
    - learned-oracle
    - mixture-of-experts

report: {baseline: own-confidence, metric: system_accuracy}
