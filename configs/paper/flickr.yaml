# Table 9, with the widths of the authors' code, trained on the training nodes' subgraph.
# Its 50 epochs are full-graph updates, so this makes 50 updates. So few need large batches: 4,096
# anchors. A fan-out of 25,25 keeps every neighbour of all but the hubs.
base: defaults
model:
  encoder: gconv
  dim: 1024
  expansion: 2
  activation: rrelu
  layer_norm: true
  dropout: 0.1
  projector_hidden: 512
  projector_out: null
features: {scaling: none}
sampler: {mask_rate: 0.7, negatives: 8192, fanout: [25, 25]}
train: {steps: 50, batch_size: 4096, lr: 0.0005, schedule: constant, warmup_steps: 0, inductive: true}
