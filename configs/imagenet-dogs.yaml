# Cascades: MobileNetV2 to an EfficientNet-B0 that specialises in ImageNet's dogs.
# The recipe of Jitkrittum et al. 2023. It needs GPUs, and ImageNet as train/CLASS/* and val/CLASS/*.
name: imagenet-dogs
seeds: [0]

data:
  source: folder
  path: ~/data/imagenet
  image_size: 224
  normalize: imagenet
  holdout: 10000

train:
  epochs: 90
  momentum: 0.9
  weight_decay: 1e-4
  augment: [resized-crop, flip]

models:
  small:
    arch: mobilenet_v2
    train: {lr: 0.05, batch_size: 64, schedule: anneal, warmup_epochs: 5, milestones: [30, 60, 80]}
  large:
    arch: efficientnet_b0
    train: {lr: 0.1, batch_size: 512, micro_batch: 128, schedule: cosine}
    data: {specialist: {classes: [151-268]}}

cascade:
  models: [small, large]

cases:
  - {name: generalist, models.large.data.specialist.keep_others: 1, models.large.train.batch_size: 1024}
  - {name: others-4-percent, models.large.data.specialist.keep_others: 0.04}
  - {name: others-2-percent, models.large.data.specialist.keep_others: 0.02}
  - {name: dogs-only, models.large.data.specialist.keep_others: 0}

report:
  methods: [confidence, entropy, random, diff-01, diff-prob, max-prob]   # the CSVs hold the oracles too
  panels: case
  width: 6.75
  percent: true
  labels: {confidence: Confidence, entropy: Entropy, random: Random,
           diff-01: Diff-01, diff-prob: Diff-Prob, max-prob: MaxProb,
           generalist: All other images, others-4-percent: 4% of other images,
           others-2-percent: 2% of other images, dogs-only: Dogs only}
