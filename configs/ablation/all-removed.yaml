# Table 7: no dropout, no masking and plain JSD.
model: {dropout: 0}
sampler: {mask_rate: 0}
loss: {estimator: jsd}
