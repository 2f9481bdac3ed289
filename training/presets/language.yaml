# The one recipe for every language but abc. The block is classic because rotary positions
# cannot count a run of equal tokens at the start of a window.
model:
  block: classic
  layers: 3
  heads: 4
  width: 32
  context: 16
  optimizer: muon
  lr: 0.02
  weight_decay: 0.02
  warmup: 20
data:
  batch_size: 128
  steps_per_epoch: 200
trainer:
  max_epochs: 8
