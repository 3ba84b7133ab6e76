# A small MLP defers to a ResNet on generated images, with no download.
name: quickstart
seeds: [0, 1, 2]

data:
  source: glyphs
  glyphs: {train: 12000, test: 4000}
  holdout: 4000           # the deferral rules are fitted on these rows; the models never see them

train:                    # defaults for every model
  epochs: 6
  batch_size: 64
  lr: 0.1
  nesterov: true
  weight_decay: 5e-4
  schedule: cosine

models:
  small: {arch: mlp, hidden: [128], train: {epochs: 20, lr: 0.03}}
  large: {arch: resnet8}

cascade:
  models: [small, large]  # cheapest first
  rules: [confidence, entropy, random, diff-01, diff-prob, max-prob,
          relative-confidence, oracle-prob, oracle-onehot]
  targets: [{max_deferral: 0.2}]   # a threshold to ship, with a guarantee

cases:
  - {name: clean}
  # The ResNet trains on five of the ten classes, so that deferring the others does harm.
  - {name: specialist, models.large.data.specialist: {first: 5, keep_others: 0}}
