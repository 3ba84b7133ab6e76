# Findings on two cores: real human votes (CIFAR-10H), with an imported classifier of about 90%.
# It needs the vote counts of Peterson et al. 2019, and that classifier's probabilities on the test images.
# docs/reproduction.md gives the results.
name: reproduce-cifar10h-imported
seeds: [0, 1, 2, 3, 4]

data:
  source: cifar10
  borrow_test: 0.5
  holdout_from: test
  holdout: 1000

models:
  classifier: {predictions: ~/data/cifar10-probabilities.npy}
  second: {arch: resnet8, width: 8, train: {epochs: 2, batch_size: 64, nesterov: true, weight_decay: 5e-4}}

expert: {kind: votes, file: ~/data/cifar10h-counts.npy, resample: true, draws: 10}

defer:
  model: classifier
  second_model: second
  methods: [compare-confidence, model-confidence]

report: {baseline: compare-confidence, metric: system_accuracy, percent: true}
