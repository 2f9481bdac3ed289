# The best model of a text that a laptop makes in a few minutes.
model:
  block: modern
  layers: 4
  heads: 5
  width: 160
  context: 256
  expansion: 3
  dropout: 0.1
  optimizer: muon
  lr: 0.015
  betas: [0.9, 0.95]
  weight_decay: 0.1
  warmup: 20
  hold: 0.2
data:
  batch_size: 8
  steps_per_epoch: 320
trainer:
  max_epochs: 10
