base: defaults
model: {encoder: mlp, dim: 1024, dropout: 0.3, hidden_dropout_scale: 0.33, projector_hidden: null}
features: {binary: true, scaling: none}
sampler: {mask_rate: 0.6}
train: {steps: 2400, lr: 0.008, weight_decay: 0.3, projector_lr_scale: 0.3}
