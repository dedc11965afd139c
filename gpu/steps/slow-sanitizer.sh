# The memory tests under compute-sanitizer. Many make the driver refuse a call on purpose, so only
# bad accesses count.
check() {
    compute-sanitizer --tool memcheck --target-processes all --report-api-errors no --error-exitcode 1 \
        bin/test-behaviour --test-threads=8 memory:: copies:: pointers:: ipc:: modules::variables
}
