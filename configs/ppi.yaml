# Table 9's encoder for 20 of its 1,500 epochs: minutes on a CPU. So short a run gains only without
# dropout. The paper's score needs paper/ppi and a GPU. Compare with the untrained score: on PPI most
# of the result comes from the width alone.
base: paper/ppi
model: {dropout: 0, projector_hidden: null, projector_out: 256}
features: {scaling: standard}
train: {epochs: 20, lr: 0.002, projector_lr_scale: 0.1, schedule: cosine, warmup_steps: 20}
