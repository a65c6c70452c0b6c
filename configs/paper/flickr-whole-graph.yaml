# The protocol of the authors' code, not of the paper: train on every node, probe random splits.
base: paper/flickr
train: {inductive: false}
probe: {split: random}
