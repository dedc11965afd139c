# The C tests.
check() {
    MALLOC_PERTURB_=165 bin/test-c_api --include-ignored --skip fake_only:: --test-threads=8
}
