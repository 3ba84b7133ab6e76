# Teams: a model's logged probabilities and five radiologists on chest X-rays. Give the table with --set data.path=FILE.
#
# The table has the columns label, model_p0, model_p1 and expert1 to expert5. In the NIH ChestX-ray readings that it
# was written for, the label is the readers' majority, which flatters them.
name: team-readers
seeds: [0, 1, 2, 3, 4]

data:
  source: labels
  path: chest-xray.csv
  label: label
  holdout: 0.5

models:
  model: {columns: {probabilities: model_p}}

experts:
  expert1: {kind: answers}
  expert2: {kind: answers}
  expert3: {kind: answers}
  expert4: {kind: answers}
  expert5: {kind: answers}

cascade:
  models: [model, expert1, expert2, expert3, expert4, expert5]
  rules: [confidence, random, chain-skip, combine]
