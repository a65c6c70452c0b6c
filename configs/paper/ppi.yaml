# Table 9, with the widths of the authors' code. It needs a GPU.
# There an epoch is one update on each of the 20 training graphs. A batch of 4,096 holds any of them
# whole, so 1,500 epochs are the same 30,000 updates. With every node an anchor and every neighbour
# kept, no positives need drawing.
base: defaults
model:
  encoder: gconv
  dim: 2048
  expansion: 2
  activation: relu
  layer_norm: true
  dropout: 0.4
  projector_hidden: 1024
  projector_out: null
features: {scaling: none}
sampler: {mask_rate: 0.5, positives: 0, negatives: 4096, fanout: [-1, -1]}
train: {epochs: 1500, batch_size: 4096, lr: 0.001, schedule: constant, warmup_steps: 0, inductive: true}
