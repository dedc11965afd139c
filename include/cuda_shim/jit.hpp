// Jit.
