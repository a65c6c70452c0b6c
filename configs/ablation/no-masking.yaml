# Table 7: every neighbour is a positive.
sampler: {mask_rate: 0}
