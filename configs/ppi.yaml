# Table 9's model for 10 of its 1,500 epochs: minutes on a CPU. The paper's score needs paper/ppi and
# a GPU. Compare with the untrained score: on PPI most of the result comes from the width alone.
base: paper/ppi
model: {projector_out: 256}
train: {epochs: 10, schedule: cosine, warmup_steps: 20}
