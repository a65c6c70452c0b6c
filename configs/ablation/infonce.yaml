# Table 7: InfoNCE. The paper gives no temperature; loss.temperature sets it.
loss: {estimator: infonce}
