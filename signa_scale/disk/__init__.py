"""Files in general: atomic writes, locks, scratch space and `.npy` arrays."""
