//! Feeds arbitrary bytes to the image readers.

#![no_main]

#[path = "../../cuda-shim/tests/image/invariants.rs"]
mod invariants;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| invariants::hold_for(bytes));
