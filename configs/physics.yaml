model: {encoder: mlp, dim: 1024, dropout: 0.5}
features: {binary: true, scaling: l2}
sampler: {mask_rate: 0.8}
train: {steps: 900, lr: 0.0005}
