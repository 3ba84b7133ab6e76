# Three language models in a generated log of 2,000 requests; `handoff init log` writes the log too.
name: log

data:
  source: log
  path: calls.csv         # a row for each request, with the columns NAME.correct, NAME.logprob and NAME.cost
  text: prompt            # for input-router

models:
  mini: {columns: mini}
  medium: {columns: medium}
  big: {columns: big}

cascade:
  models: [mini, medium, big]   # cheapest first
  rules: [confidence, chain, chain-skip, best-single, input-router]
  # targets: [{min_accuracy: 0.85}]   # for a policy with a guarantee
