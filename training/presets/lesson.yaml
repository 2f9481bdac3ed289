# The textbook recipe: one fixed text of 240 characters, and 600 steps of Adam at a constant rate.
model:
  optimizer: adamw
  lr: 0.01
  betas: [0.9, 0.999]
  weight_decay: 0
  warmup: 0
  decay: 0
data:
  corpus_size: 240
  batch_size: 16
  steps_per_epoch: 60
trainer:
  max_epochs: 10
