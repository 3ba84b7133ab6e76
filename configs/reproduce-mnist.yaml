# Findings on two cores: an MLP of two units to a very accurate ResNet on MNIST.
# It is mnist-accurate scaled down. docs/reproduction.md gives the results.
name: reproduce-mnist
seeds: [0, 1, 2]

data:
  source: mnist
  train_size: 20000
  holdout: 5000

train:
  epochs: 3
  batch_size: 64
  nesterov: true
  weight_decay: 5e-4

models:
  small: {arch: mlp, hidden: [2], train: {epochs: 20, lr: 0.005}}
  large: {arch: resnet8}

cascade:
  models: [small, large]
