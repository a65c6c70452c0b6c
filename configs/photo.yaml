# Half the first layer and a quarter of the projector output of Table 9, with scaled columns.
model: {encoder: mlp, dim: 1024, dropout: 0.4}
features: {binary: true, scaling: rms}
sampler: {mask_rate: 0.4}
train: {steps: 1200}
