# A starting point that has not been tuned on ogbn-papers100m.
base: defaults
model: {encoder: gconv, dim: 128, dropout: 0.1}
features: {scaling: standard}
sampler: {fanout: [10, 10]}
train: {epochs: 1, lr: 0.001}
embed: {dtype: fp16}
