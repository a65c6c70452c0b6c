# A generated graph: small enough to train, embed and probe in well under a minute on two cores.
base: defaults
model: {encoder: mlp, dim: 256, dropout: 0.1, projector_out: 128}
features: {scaling: standard}
train: {steps: 1000}
