model: {encoder: gconv, dim: 2048, expansion: 2, activation: relu, dropout: 0.4, projector_hidden: 1024, projector_out: 256}
features: {scaling: none}
sampler: {mask_rate: 0.5, positives: 0, negatives: 4096, fanout: [-1, -1]}
train: {epochs: 10, batch_size: 4096, lr: 0.001, inductive: true}
