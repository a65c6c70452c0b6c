# The paper's embedding width, with a narrower first layer and projector, so that a CPU can train it.
# Its loss is InfoNCE, not the paper's Norm-JSD. docs/benchmarks.md has its score and its time.
base: paper/ppi
model: {expansion: 0.5, dropout: 0.2, projector_hidden: 512, projector_out: 256}
loss: {estimator: infonce, temperature: 0.1}
train:
  epochs: 550
  lr: 0.004
  weight_decay: 0.1
  vector_lr_scale: 0.25
  schedule: cosine
  warmup_steps: 50
