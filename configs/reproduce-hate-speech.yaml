# Findings on two cores: a text CNN on tweets, with a fair expert and two that are biased by dialect.
# It is expert-hate-speech scaled down, and needs the same file. docs/reproduction.md gives the results.
name: reproduce-hate-speech
seeds: [0, 1, 2]

data:
  source: csv
  path: ~/data/hate-speech/tweets.csv
  text: tweet
  label: class
  classes: [hate, offensive, neither]
  group: dialect
  vocabulary: 10000
  max_tokens: 40
  holdout: 0.1
  test_size: 0.3

train:
  epochs: 6
  batch_size: 64
  optimizer: adam
  lr: 1e-3
  schedule: constant
  keep_epoch: best

models:
  classifier: {arch: textcnn, filters: 100}

expert: {kind: groups}

defer:
  model: classifier
  negative: neither
  methods: [lce, compare-confidence, group-oracle]

cases:
  - {name: fair, expert.accuracy: {aae: 0.9, other: 0.9}}
  - {name: biased-against-aae, expert.accuracy: {aae: 0.75, other: 0.9}}
  - {name: biased-against-other, expert.accuracy: {aae: 0.9, other: 0.75}}

report: {baseline: compare-confidence, metric: system_accuracy}
