# Over language.yaml, for a language of at most 8 tokens. It has few probabilities to learn.
model:
  expansion: 2
  hold: 0.3
  decay: 1.5
data:
  steps_per_epoch: 160
trainer:
  max_epochs: 5
