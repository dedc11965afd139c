// Tensor map.
