model: {encoder: mlp, dim: 1024, dropout: 0.72, projector_hidden: null}
features: {binary: true, scaling: l2}
sampler: {mask_rate: 0.92}
train: {steps: 2000, lr: 0.004, weight_decay: 0.5, projector_lr_scale: 0.1}
