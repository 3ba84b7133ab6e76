# Experts: five findings on CheXpert, with an expert who is better when there are support devices.
# The recipe of Mozannar and Sontag 2020. It needs a GPU, CheXpert, and torchvision's ImageNet
# weights for DenseNet-121 as safetensors (docs/models.md).
name: expert-chexpert
seeds: [0]

data:
  source: chexpert
  path: ~/data/CheXpert-v1.0-small
  image_size: 224
  channels: 3
  normalize: imagenet
  holdout: 0.1
  test_size: 0.1

train:
  epochs: 4
  batch_size: 16
  optimizer: adam
  lr: 1e-4
  schedule: constant
  augment: [resized-crop, flip, rotate]

models:
  classifier: {arch: densenet121, weights: ~/data/densenet121.safetensors, train: {temperature_scaling: true}}

expert: {kind: groups, draws: 10}   # figures are means over ten draws of the answers on the test rows

defer:
  model: classifier
  methods:
    # Three plain epochs, then one with the deferral loss for each alpha. Each task keeps its best.
    - {method: lce, plain_epochs: 3, train: {epochs: 1}, alpha: [0.1, 0.25, 0.5, 0.75, 1], tune_for: auroc}
    # The paper's variant, whose first three epochs have the deferral loss with alpha 1.
    - {method: lce, name: lce-3-epochs, train: {epochs: 3}}
    - {method: lce, name: lce-throughout, start_from: lce-3-epochs, train: {epochs: 1}, alpha: [0.1, 0.25, 0.5, 0.75, 1], tune_for: auroc}
    - {method: model-confidence, tune_for: auroc}
    - compare-confidence

sweep:
  expert.accuracy:
    - {no-devices: 0.5, devices: 0.7}
    - {no-devices: 0.5, devices: 0.9}
    - {no-devices: 0.5, devices: 1}
    - {no-devices: 0.7, devices: 0.7}
    - {no-devices: 0.7, devices: 0.9}
    - {no-devices: 0.7, devices: 1}
    - {no-devices: 0.8, devices: 1}

report:
  baseline: compare-confidence
  metric: system_accuracy
  panels: task
  width: 6.75
  labels:
    lce: LCE
    lce-3-epochs: LCE (3 epochs)
    lce-throughout: LCE throughout
    compare-confidence: Confidence
    model-confidence: ModelConfidence
    expert.accuracy: (q, p)
    "{no-devices: 0.5, devices: 0.7}": (0.5, 0.7)
    "{no-devices: 0.5, devices: 0.9}": (0.5, 0.9)
    "{no-devices: 0.5, devices: 1}": (0.5, 1)
    "{no-devices: 0.7, devices: 0.7}": (0.7, 0.7)
    "{no-devices: 0.7, devices: 0.9}": (0.7, 0.9)
    "{no-devices: 0.7, devices: 1}": (0.7, 1)
    "{no-devices: 0.8, devices: 1}": (0.8, 1)
