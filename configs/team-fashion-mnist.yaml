# Teams: three simulated experts on Fashion-MNIST, each of whom knows a few classes, with and without a limit on their time.
name: team-fashion-mnist
seeds: [0, 1, 2]

data:
  source: fashion-mnist
  train_size: 20000
  holdout: 5000

train:
  epochs: 5
  batch_size: 128
  lr: 0.02
  momentum: 0.9
  nesterov: true
  weight_decay: 5e-4
  schedule: cosine

models:
  classifier: {arch: mlp, hidden: [32]}

experts:
  tops: {kind: classes, classes: [0, 2, 4, 6]}
  shoes: {kind: classes, classes: [5, 7, 9]}
  others: {kind: classes, classes: [1, 3, 8]}

defer:
  model: classifier
  methods: [lce, one-vs-all, compare-confidence]

cascade:
  models: [classifier, tops, shoes, others]
  rules: [chain-skip, combine]

cases:
  - {name: unlimited}
  - {name: a-tenth-each, experts.tops.capacity: 0.1, experts.shoes.capacity: 0.1, experts.others.capacity: 0.1}

report: {baseline: compare-confidence, metric: system_accuracy}
