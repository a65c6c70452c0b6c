model: {encoder: mlp, dim: 1024, dropout: 0.6}
features: {binary: true, scaling: l2}
sampler: {mask_rate: 0.9}
train: {steps: 900, lr: 0.001}
