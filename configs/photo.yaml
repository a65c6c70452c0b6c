base: defaults
model:
  encoder: mlp
  dim: 2048
  expansion: 0.5
  dropout: 0.5
  hidden_dropout_scale: 0.5
  projector_hidden: null
features: {binary: true, scaling: none}
sampler: {mask_rate: 0.2}
train: {steps: 1200, lr: 0.006, weight_decay: 0.5, projector_lr_scale: 0.3, vector_lr_scale: 0.1}
