# Experts: CIFAR-10 with real human votes (CIFAR-10H), which only the test images have.
# The recipe of Mozannar and Sontag 2020. It needs a GPU, and the vote counts of Peterson et al. 2019.
name: expert-cifar10h
seeds: [0, 1, 2]

data:
  source: cifar10
  borrow_test: 0.5        # half of the test images teach deferral, and the other half test it
  holdout_from: test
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

expert: {kind: votes, file: ~/data/cifar10h-counts.npy}

defer:
  model: classifier
  second_model: second
  methods:
    - {method: lce-impute, impute: argmax}
    - {method: lce-impute, impute: probability, name: lce-impute-soft}
    - {method: lce-two-step, train: {lr: 1e-4}}
    - compare-confidence

report:
  baseline: compare-confidence
  metric: system_accuracy
  percent: true
  labels: {lce-impute: LCE impute, lce-impute-soft: LCE soft impute, lce-two-step: LCE 2-step,
           compare-confidence: Confidence, model-confidence: ModelConfidence, "model:classifier": classifier}
