# Experts: CIFAR-100 with an expert who is 94% right on the first k classes.
# The recipe of Mozannar and Sontag 2020. It needs GPUs.
name: expert-cifar100
seeds: [0, 1, 2]

data:
  source: cifar100
  holdout: 5000

train:
  epochs: 200
  batch_size: 128
  lr: 0.1
  momentum: 0.9
  nesterov: true
  weight_decay: 5e-4
  schedule: cosine
  augment: [crop, flip]

models:
  classifier: {arch: wrn28-4}
  second: {arch: wrn10-4}

expert: {kind: classes, first: 50, accuracy: 0.94}

defer:
  model: classifier
  second_model: second
  methods: [lce, compare-confidence]

sweep:
  expert.first: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]

report:
  baseline: compare-confidence
  metric: system_accuracy
  percent: true
  labels: {lce: LCE, compare-confidence: Confidence, model-confidence: ModelConfidence, expert.first: Expert's classes}
