# The default recipe for text.
samples: 2
length: 200
model:
  block: modern
  layers: 3
  heads: 4
  width: 128
  context: 128
  expansion: 3
  dropout: 0
  optimizer: muon
  lr: 0.03
  betas: [0.9, 0.95]
  weight_decay: 0.03
  warmup: 10
  hold: 0.4
data:
  batch_size: 16
  steps_per_epoch: 120
trainer:
  max_epochs: 6
