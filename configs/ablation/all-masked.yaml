# Table 7: every neighbour is a negative.
sampler: {mask_rate: 1}
