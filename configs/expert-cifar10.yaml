# Experts: CIFAR-10 with an expert who knows the first k classes, for k from 0 to 10.
# The recipe of Mozannar and Sontag 2020. It needs GPUs.
name: expert-cifar10
seeds: [0, 1, 2]

data:
  source: cifar10
  holdout: 5000

train:
  epochs: 200
  batch_size: 128
  lr: 0.1
  momentum: 0.9
  nesterov: true
  weight_decay: 5e-4
  schedule: cosine

models:
  classifier: {arch: wrn28-4}
  second: {arch: wrn10-4}

expert: {kind: classes, first: 5}

defer:
  model: classifier
  second_model: second
  methods:
    - lce
    - {method: lce, alpha: 0.5, name: lce-half}
    - compare-confidence
    - learned-oracle
    # By its last epoch its rejector never defers, so the paper reports its best one.
    - {method: mixture-of-experts, train: {keep_epoch: best}}

sweep:
  expert.first: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]

report:
  baseline: compare-confidence
  metric: system_accuracy
  percent: true
  labels: {lce: LCE α=1, lce-half: LCE α=0.5, learned-oracle: OracleReject, mixture-of-experts: MixOfExp,
           compare-confidence: Confidence, model-confidence: ModelConfidence, expert.first: Expert's classes}
