# Findings on two cores: three ResNets on CIFAR-10, clean and with three noisy classes.
# It is cifar100-three-stages scaled down, and shares its last two models with reproduce-cascades.
# docs/reproduction.md gives the results.
name: reproduce-three-stages
seeds: [0, 1, 2]

data:
  source: cifar10
  train_size: 20000
  holdout: 5000

train:
  batch_size: 64
  nesterov: true
  weight_decay: 5e-4

models:
  narrow: {arch: resnet8, width: 8, train: {epochs: 2}}
  small: {arch: resnet8, train: {epochs: 3}}
  large: {arch: resnet14, train: {epochs: 6}}

cascade:
  models: [narrow, small, large]

cases:
  - {name: clean}
  - {name: label-noise, data.label_noise: {first: 3}}

report: {panels: case, width: 6.75}
