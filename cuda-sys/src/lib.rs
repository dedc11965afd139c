//! Raw bindings to the CUDA driver and runtime, loaded at run time.
