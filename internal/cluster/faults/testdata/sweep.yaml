name: faults
seeds: [0]
data:
  source: glyphs
  glyphs: {train: 840, test: 200}
  holdout: 200
train: {epochs: 2, batch_size: 32, lr: 0.05, augment: [crop]}
models:
  small: {arch: mlp, hidden: [16], train: {epochs: 1, batch_size: 128}}
  large: {arch: resnet8}
cascade:
  models: [small, large]
  rules: [confidence, diff-01]
