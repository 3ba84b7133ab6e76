# Cascades: ResNet-8, 14 and 32 on CIFAR-100 with 25 noisy classes, compared by relative cost.
# The recipe of Jitkrittum et al. 2023. It needs a GPU.
name: cifar100-three-stages
seeds: [0, 1, 2]

data:
  source: cifar100
  holdout: 5000
  label_noise: {first: 25}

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
  medium: {arch: resnet14}
  large: {arch: resnet32}

cascade:
  models: [small, medium, large]

report:
  methods: [confidence, entropy, random, diff-01, diff-prob, max-prob]   # the CSVs hold the oracles too
  metric: area@last
  percent: true
  labels: {confidence: Confidence, entropy: Entropy, random: Random,
           diff-01: Diff-01, diff-prob: Diff-Prob, max-prob: MaxProb}
