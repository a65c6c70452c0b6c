# Table 7: whole input columns are masked, at the dropout rate, in place of dropout.
model: {noise: feature_masking}
