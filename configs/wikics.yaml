# Photo's recipe with Table 9's rates for Wiki CS. It has not been tuned on Wiki CS itself.
base: defaults
model: {encoder: mlp, dim: 1024, dropout: 0.4}
features: {scaling: standard}
sampler: {mask_rate: 0.3}
train: {steps: 1500}
