# Table 9's width and noise, for two passes over the training nodes. The length and the rate were
# chosen on inductive splits of three other graphs, not on Flickr: see docs/benchmarks.md.
base: defaults
model: {encoder: gconv, dim: 1024, activation: rrelu, dropout: 0.1, projector_hidden: 512}
features: {scaling: standard}
sampler: {mask_rate: 0.7, fanout: [10, 10]}
train: {epochs: 2, lr: 0.003, inductive: true}
