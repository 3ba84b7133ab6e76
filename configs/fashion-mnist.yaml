# A small MLP defers to a ResNet on Fashion-MNIST: a generalist, then a specialist in five classes.
name: fashion-mnist
seeds: [0, 1, 2]

data:
  source: fashion-mnist   # downloaded on first use, unless path names a folder with its four files
  train_size: 20000
  holdout: 5000

train:
  batch_size: 128
  momentum: 0.9
  nesterov: true
  weight_decay: 5e-4
  schedule: cosine

models:
  small: {arch: mlp, hidden: [32], train: {epochs: 1, lr: 0.02}}
  large: {arch: resnet8, train: {epochs: 4, lr: 0.1}}

cascade:
  models: [small, large]

cases:
  - {name: clean}
  - {name: specialist, models.large.data.specialist: {first: 5, keep_others: 0}}
