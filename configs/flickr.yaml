# Table 9's rates and width, for two passes over the training nodes. It has not been tuned on
# Flickr's real features.
base: defaults
model: {encoder: gconv, dim: 1024, activation: rrelu, dropout: 0.1, projector_hidden: 512}
features: {scaling: standard}
sampler: {mask_rate: 0.7, fanout: [10, 10]}
train: {epochs: 2, lr: 0.0005, inductive: true}
