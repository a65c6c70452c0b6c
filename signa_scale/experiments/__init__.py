"""Many runs at once: `sweep` and `reproduce`. A finished, scored run is not touched again."""
