//! A test double for the CUDA driver.
