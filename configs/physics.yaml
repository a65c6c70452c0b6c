base: defaults
model:
  encoder: mlp
  dim: 2048
  dropout: 0.65
  hidden_dropout_scale: 0.45
  projector_hidden: null
  projector_out: 64
features: {binary: true, scaling: l2}
sampler: {mask_rate: 0.7}
train: {steps: 1200, lr: 0.003, weight_decay: 0.5, projector_lr_scale: 0.1}
