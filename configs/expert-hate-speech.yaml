# Experts: a text CNN on tweets, with a fair expert and two that are biased by dialect.
# The recipe of Mozannar and Sontag 2020, on the tweets of Davidson et al. 2017. The file needs an
# added column, dialect, of aae or other, as the TwitterAAE model of Blodgett et al. 2016 labels them.
name: expert-hate-speech
seeds: [0, 1, 2]

data:
  source: csv
  path: ~/data/hate-speech/tweets.csv
  text: tweet
  label: class
  classes: [hate, offensive, neither]
  group: dialect
  vocabulary: 25000
  # glove: ~/data/glove.6B.100d.txt
  holdout: 0.1
  test_size: 0.3

train:
  epochs: 15
  batch_size: 64
  optimizer: adam
  lr: 1e-3
  schedule: constant
  keep_epoch: best

models:
  classifier: {arch: textcnn, embedding: 100, filters: 300, dropout: 0.5}

expert: {kind: groups}

defer:
  model: classifier
  negative: neither       # discrimination compares false positives on this class
  methods: [lce, compare-confidence, group-oracle]

cases:
  - {name: fair, expert.accuracy: {aae: 0.9, other: 0.9}}
  - {name: biased-against-aae, expert.accuracy: {aae: 0.75, other: 0.9}}
  - {name: biased-against-other, expert.accuracy: {aae: 0.9, other: 0.75}}

report:
  baseline: compare-confidence
  metric: system_accuracy
  panels: case
  width: 6.75
  percent: true
  labels: {lce: LCE, group-oracle: Oracle, compare-confidence: Confidence, model-confidence: ModelConfidence,
           "model:classifier": classifier, aae: AAE, other: non-AAE,
           case: Expert, fair: Fair, biased-against-aae: AAE-biased, biased-against-other: Non-AAE-biased}
