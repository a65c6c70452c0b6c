# Table 9, with the widths and feature handling of the authors' code.
# Its 1,000 epochs are full-graph updates, so this makes as many updates. A batch of 2,048 anchors
# keeps the gradient's noise low enough for the constant rate. The MLP has no fan-out.
base: defaults
model:
  encoder: mlp
  dim: 1024
  expansion: 2
  activation: prelu
  layer_norm: true
  dropout: 0.4
  projector_hidden: 256
  projector_out: null
features: {binary: true, scaling: l1}
sampler: {mask_rate: 0.4, negatives: 4096}
train: {steps: 1000, batch_size: 2048, lr: 0.001, schedule: constant, warmup_steps: 0}
