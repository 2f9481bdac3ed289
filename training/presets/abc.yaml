# The recipe for abc: the textbook model of 3,220 parameters.
model:
  block: classic
  layers: 1
  heads: 1
  width: 16
  context: 8
  optimizer: adamw
  lr: 0.02
  betas: [0.8, 0.95]
  weight_decay: 0.1
  warmup: 20
  decay: 2
data:
  batch_size: 512
  steps_per_epoch: 100
trainer:
  max_epochs: 8
