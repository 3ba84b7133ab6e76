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
  classifier: {arch: wrn28-4, data: {skip_borrowed: true}, train: {augment: [crop, flip]}}
  second: {arch: wrn10-4, train: {epochs: 2}}

expert: {kind: votes, file: ~/data/cifar10h-counts.npy, resample: true}

defer:
  model: classifier
  second_model: second
  methods:
    # Ten epochs on all rows, with imputed answers where there are none, and then two on the real ones.
    - {method: lce-impute, impute: argmax, from_plain: true, train: {epochs: 10, lr: 1e-4}}
    - {method: lce, name: lce-impute-then-real, start_from: lce-impute, train: {epochs: 2, lr: 1e-4}}
    - {method: lce-impute, impute: probability, name: lce-impute-soft, from_plain: true, train: {epochs: 10, lr: 1e-4}}
    - {method: lce-two-step, train: {lr: 1e-4}}
    - compare-confidence

report:
  baseline: compare-confidence
  metric: system_accuracy
  percent: true
  labels: {lce-impute: LCE impute, lce-impute-soft: LCE soft impute, lce-two-step: LCE 2-step,
           lce-impute-then-real: LCE impute + real, compare-confidence: Confidence, model-confidence: ModelConfidence, "model:classifier": classifier}
