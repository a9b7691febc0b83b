"""The parts of the `layerwise` policy."""
