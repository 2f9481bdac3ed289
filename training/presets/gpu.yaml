# A larger model, in fewer and larger steps, for a GPU. Its speed and loss are unmeasured.
model:
  block: modern
  layers: 6
  heads: 6
  width: 384
  context: 256
  expansion: 3
  dropout: 0.2
  optimizer: muon
  lr: 0.02
  betas: [0.9, 0.95]
  weight_decay: 0.1
  warmup: 20
  hold: 0.2
data:
  batch_size: 64
  steps_per_epoch: 60
  bpe_dropout: 0.1
trainer:
  max_epochs: 5
