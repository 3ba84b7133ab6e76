# Cascades: ResNet-8 to ResNet-56 on CIFAR-100, where all but the head classes keep 50 images.
# The recipe of Jitkrittum et al. 2023. It needs a GPU.
name: cifar100-long-tail
seeds: [0, 1, 2]

data:
  source: cifar100
  holdout: 5000
  long_tail: {first: 100, tail_size: 50}

train:
  epochs: 256
  batch_size: 1024
  lr: 1.0
  momentum: 0.9
  weight_decay: 1e-4
  schedule: anneal
  warmup_epochs: 15
  milestones: [96, 192, 224]
  augment: [crop, flip]

models:
  small: {arch: resnet8}
  large: {arch: resnet56}

cascade:
  models: [small, large]

sweep:
  data.long_tail.first: [100, 50, 25]

report:
  methods: [confidence, entropy, random, diff-01, diff-prob, max-prob]   # the CSVs hold the oracles too
  panels: data.long_tail.first
  width: 6.75
  percent: true
  labels: {confidence: Confidence, entropy: Entropy, random: Random,
           diff-01: Diff-01, diff-prob: Diff-Prob, max-prob: MaxProb,
           data.long_tail.first: Head classes}
