# The Rust behaviour suite, with the tests that only a GPU can run.
check() {
    # A driver that reads memory which it has freed then crashes, instead of passing by luck.
    MALLOC_PERTURB_=165 CUSHIM_TEST_IMAGES=images \
        bin/test-behaviour --include-ignored --skip slow_ --test-threads=8 --show-output
}
