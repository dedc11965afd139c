# The memory tests under compute-sanitizer. Many make the driver refuse a call on purpose, so only
# bad accesses count.
memcheck() {
    compute-sanitizer --tool memcheck --target-processes all --report-api-errors no --error-exitcode 1 "$@" ||
        failed=1
}

check() {
    local failed=0
    memcheck bin/test-behaviour --test-threads=8 memory:: copies:: pointers:: ipc:: modules::variables \
        batch_patching::device_patches_arguments batch_patching::launch_that batch_results::results_equal
    memcheck bin/test-c_api --test-threads=8 --skip fake_only memory:: copies::
    memcheck bin/test-exchange --test-threads=8
    memcheck bin/example-five_integers
    memcheck bin/example-foreign_pointer
    return $failed
}
