# Findings on two cores: ResNet-8 to ResNet-14 on CIFAR-100, with the labels of 25 classes redrawn.
# It is cifar100-label-noise scaled down, and reads CIFAR-100 as image files in a folder for each class.
# docs/reproduction.md gives the results.
name: reproduce-cifar100-noise
seeds: [0, 1, 2]

data:
  source: folder
  path: ~/data/cifar100
  holdout: 5000
  label_noise: {first: 25}

train:
  epochs: 8
  lr: 0.1
  nesterov: true
  weight_decay: 5e-4
  augment: [crop, flip]

models:
  small: {arch: resnet8}
  large: {arch: resnet14}

cascade:
  models: [small, large]
