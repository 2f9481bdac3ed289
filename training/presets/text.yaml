# The default recipe for text.
samples: 2
length: 200
model:
  block: modern
  layers: 2
  heads: 4
  width: 128
  context: 64
  expansion: 3
  dropout: 0
  optimizer: muon
  lr: 0.03
  betas: [0.8, 0.95]
  weight_decay: 0.1
  warmup: 10
  hold: 0.4
data:
  batch_size: 32
  steps_per_epoch: 110
  bpe_dropout: 0.03
trainer:
  max_epochs: 4
