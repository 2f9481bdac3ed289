# For --init_from: small steps, so that what the run has learned stays.
model:
  dropout: 0.1
  lr: 0.005
  weight_decay: 0
  hold: 0
