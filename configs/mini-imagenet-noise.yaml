# Cascades: a narrow ResNet-10 to a wide one on Mini-ImageNet, with real noisy labels from a file.
# The models of Jitkrittum et al. 2023, who give no recipe for this data: it is theirs for ImageNet's
# MobileNet, at the images' usual 84 pixels. It needs a GPU.
name: mini-imagenet-noise
seeds: [0, 1, 2]

data:
  source: folder
  path: ~/data/mini-imagenet
  noisy_labels: ~/data/mini-imagenet/noisy-labels-60.csv   # one label for each training image
  image_size: 84
  holdout: 5000

train:
  epochs: 90
  batch_size: 64
  lr: 0.05
  momentum: 0.9
  weight_decay: 1e-4
  schedule: anneal
  warmup_epochs: 5
  milestones: [30, 60, 80]
  augment: [resized-crop, flip]

models:
  small: {arch: resnet10, width: 16}
  large: {arch: resnet10, width: 64}

cascade:
  models: [small, large]

report:
  methods: [confidence, entropy, random, diff-01, diff-prob, max-prob]   # the CSVs hold the oracles too
  percent: true
  labels: {confidence: Confidence, entropy: Entropy, random: Random,
           diff-01: Diff-01, diff-prob: Diff-Prob, max-prob: MaxProb}
