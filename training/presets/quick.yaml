# A first look at a text, in seconds.
samples: 1
length: 100
model:
  block: modern
  layers: 2
  heads: 3
  width: 96
  context: 32
  expansion: 3
  dropout: 0
  optimizer: muon
  lr: 0.04
  betas: [0.8, 0.95]
  weight_decay: 0
  warmup: 10
  hold: 0.4
data:
  batch_size: 32
  steps_per_epoch: 65
  bpe_dropout: 0
trainer:
  max_epochs: 2
