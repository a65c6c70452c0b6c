base: defaults
model: {encoder: mlp, dim: 2048, expansion: 0.5, dropout: 0.74, projector_hidden: null}
features: {binary: true, scaling: l2}
sampler: {mask_rate: 0.9}
train: {steps: 2400, lr: 0.004, weight_decay: 0.4, projector_lr_scale: 0.1}
