# A starting point that has not been tuned on ogbn-arxiv.
base: defaults
model: {encoder: gconv, dim: 512, dropout: 0.1}
features: {scaling: standard}
sampler: {fanout: [10, 10]}
train: {epochs: 10, lr: 0.001}
