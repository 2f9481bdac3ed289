# For a text whose lines are items. Its context follows from their length.
samples: 32
length: 100
model:
  layers: 3
  heads: 4
  width: 96
  dropout: 0.1
  lr: 0.02
  betas: [0.9, 0.95]
  weight_decay: 0.1
  warmup: 10
  hold: 0.2
data:
  batch_size: 64
  steps_per_epoch: 250
trainer:
  max_epochs: 6
