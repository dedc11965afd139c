# The DLPack and Arrow tests, in Rust and C.
check() {
    bin/test-exchange --include-ignored --test-threads=8
}
