# Table 7: no dropout.
model: {dropout: 0}
