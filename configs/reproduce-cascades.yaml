# Findings on two cores: ResNet-8 to ResNet-14 on CIFAR-10, clean and in three harder settings.
# It scales down imagenet-dogs and the cifar100 configs. docs/reproduction.md gives the results.
name: reproduce-cascades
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
  small: {arch: resnet8, train: {epochs: 3}}
  large: {arch: resnet14, train: {epochs: 6}}

cascade:
  models: [small, large]

cases:
  - {name: clean}
  - {name: specialist, models.large.data.specialist: {first: 3, keep_others: 0.02}}
  - {name: label-noise, data.label_noise: {first: 3}}
  - {name: long-tail, data.long_tail: {first: 3, tail_size: 200}}   # a tenth of a head class
  # The same with about as many steps as the clean models take.
  - {name: long-tail-longer, data.long_tail: {first: 3, tail_size: 200}, models.small.train.epochs: 8, models.large.train.epochs: 16}

report: {panels: case, width: 6.75}
