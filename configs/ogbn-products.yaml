# A starting point that has not been tuned on ogbn-products.
base: defaults
model: {encoder: gconv, dim: 256, dropout: 0.1}
features: {scaling: standard}
sampler: {fanout: [10, 10]}
train: {epochs: 2, lr: 0.001}
