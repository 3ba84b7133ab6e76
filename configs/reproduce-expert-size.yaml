# Findings on two cores: CIFAR-10 with an expert who knows five classes, as the training set shrinks.
# It is expert-cifar10-size scaled down, and shares its largest size with reproduce-expert-classes.
# docs/reproduction.md gives the results.
name: reproduce-expert-size
seeds: [0, 1, 2]

data:
  source: cifar10
  holdout: 5000

train:
  batch_size: 64
  nesterov: true
  weight_decay: 5e-4

models:
  classifier: {arch: resnet8}
  second: {arch: resnet8, width: 8}

expert: {kind: classes, first: 5}

defer:
  model: classifier
  second_model: second
  methods: [lce, compare-confidence]

# Fewer rows get more epochs, so that the nets still take enough steps.
cases:
  - {name: 1000-rows, data.train_size: 1000, train.epochs: 40}
  - {name: 2000-rows, data.train_size: 2000, train.epochs: 25}
  - {name: 10000-rows, data.train_size: 10000, train.epochs: 8}

report: {baseline: compare-confidence, metric: system_accuracy}
