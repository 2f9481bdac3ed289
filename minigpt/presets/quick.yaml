samples: 1
length: 100
model: {block: modern, layers: 2, heads: 2, width: 96, context: 64, expansion: 3, optimizer: muon, lr: 0.05, weight_decay: 0, hold: 0.5}
data: {batch_size: 16, steps_per_epoch: 120}
trainer: {max_epochs: 2}
