# Experts: CIFAR-10 with an expert who knows five classes, as the training set shrinks.
# The recipe of Mozannar and Sontag 2020. It needs GPUs.
name: expert-cifar10-size
seeds: [0, 1, 2]

data:
  source: cifar10
  holdout_from: test      # so that all 50,000 training images can be used
  holdout: 1000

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
  methods: [lce, compare-confidence]

sweep:
  data.train_size: [1000, 2000, 3000, 5000, 8000, 10000, 20000, 50000]

report:
  baseline: compare-confidence
  metric: system_accuracy
  percent: true
  labels: {lce: LCE, compare-confidence: Confidence, model-confidence: ModelConfidence, data.train_size: Training images}
