# Experts: all the methods for many classes on Fashion-MNIST, with an expert who knows five classes.
name: expert-fashion-mnist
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

expert: {kind: classes, first: 5}

defer:
  model: classifier
  methods: [lce, lce-two-step, lce-impute, cost-sensitive, one-vs-all, realizable, asymmetric-softmax, mixture-of-experts,
            triage, compare-confidence, model-confidence, learned-oracle, group-oracle]

report: {baseline: compare-confidence, metric: system_accuracy}
