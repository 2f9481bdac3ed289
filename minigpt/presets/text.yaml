samples: 2
length: 200
model: {block: modern, layers: 3, heads: 4, width: 128, context: 128, expansion: 3, optimizer: muon, lr: 0.03, weight_decay: 0.05, hold: 0.3}
data: {batch_size: 16, steps_per_epoch: 120}
trainer: {max_epochs: 6}
