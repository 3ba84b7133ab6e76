# Cascades: an MLP with two hidden units to a ResNet-56 on MNIST, where confidence is enough.
# The models of Jitkrittum et al. 2023, who give no recipe for this data.
name: mnist-accurate
seeds: [0, 1, 2]

data:
  source: mnist
  holdout: 5000

train:
  epochs: 20
  batch_size: 128
  momentum: 0.9
  weight_decay: 1e-4
  schedule: cosine
  warmup_epochs: 1

models:
  small: {arch: mlp, hidden: [2], train: {lr: 0.005}}
  large: {arch: resnet56, train: {lr: 0.1}}

cascade:
  models: [small, large]

report:
  methods: [confidence, entropy, random, diff-01, diff-prob, max-prob]   # the CSVs hold the oracles too
  percent: true
  labels: {confidence: Confidence, entropy: Entropy, random: Random,
           diff-01: Diff-01, diff-prob: Diff-Prob, max-prob: MaxProb}
