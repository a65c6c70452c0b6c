# A generated graph: small enough to train, embed and probe in well under a minute on two cores.
# Its features are weak and its edges strong, so the encoder is the one that reads edges.
base: defaults
model: {encoder: gconv, dim: 256, dropout: 0.1, projector_out: 128}
features: {scaling: standard}
sampler: {fanout: [5, 5]}
train: {steps: 400}
