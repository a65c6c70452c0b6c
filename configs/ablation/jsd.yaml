# Table 7: the sigmoid of the inner product in place of the scaled cosine.
loss: {estimator: jsd}
