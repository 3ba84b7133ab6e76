# Cascades: ResNet-8 to ResNet-14 on CIFAR-10 with real human label noise (CIFAR-10N).
# It needs a GPU, and one set of the labels of Wei et al. 2022 as a .npy file.
name: cifar10n
seeds: [0, 1, 2]

data:
  source: cifar10
  noisy_labels: ~/data/cifar10n-worst.npy
  test_from: train        # only the training images have human labels
  test_size: 10000
  holdout: 5000
  corrupt: [holdout, test]

train:
  epochs: 100
  lr: 0.1
  nesterov: true
  weight_decay: 5e-4
  augment: [crop, flip]

models:
  small: {arch: resnet8}
  large: {arch: resnet14}

cascade:
  models: [small, large]
