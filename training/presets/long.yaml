# The best model of a text that a laptop makes in a few minutes.
model:
  block: modern
  layers: 3
  heads: 4
  width: 128
  context: 128
  expansion: 3
  dropout: 0.1
  optimizer: muon
  lr: 0.02
  betas: [0.9, 0.95]
  weight_decay: 0.15
  warmup: 10
  hold: 0.1
data:
  batch_size: 16
  steps_per_epoch: 200
  bpe_dropout: 0.12
trainer:
  max_epochs: 10
