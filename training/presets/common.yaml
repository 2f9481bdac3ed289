# Under every recipe.
trainer:
  devices: 1
  num_sanity_val_steps: -1  # the whole validation set, once before training
  log_every_n_steps: 10
  enable_model_summary: false
