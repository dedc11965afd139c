# The memory and stream tests under compute-sanitizer. Many make the driver refuse a call on purpose, so
# only bad accesses count. The filter `memory::` takes in `virtual_memory::`.

# Starts a program under the sanitizer. It keeps the output apart from that of the others.
memcheck() {
    local log
    log=$(mktemp -p "$SCRATCH")
    echo "== $*" >"$log"
    timeout -k 5 90 compute-sanitizer --tool memcheck --target-processes all --report-api-errors no \
        --error-exitcode 1 "$@" >>"$log" 2>&1 || echo "FAILED with status $?: $*" >>"$SCRATCH/failed" &
}

check() {
    local behaviour=(bin/test-behaviour --test-threads=4 --skip out_of_memory)
    memcheck "${behaviour[@]}" memory:: growing_buffer::
    memcheck "${behaviour[@]}" copies:: pointers:: pointer_ranges::
    memcheck "${behaviour[@]}" ipc:: sharing:: --skip driver_sharing:: modules::variables \
        batch_patching::device_patches_arguments batch_patching::launch_that batch_results::results_equal
    memcheck "${behaviour[@]}" stream_ordered:: captured_work:: green_contexts:: stream_calls:: transfers:: \
        --skip futures_get_the_fault
    memcheck bin/test-c_api --test-threads=4 memory:: copies:: sharing:: stream_ordered:: green_contexts:: \
        ordering:: --skip fake_only:: --skip after_a_fault
    memcheck bin/test-exchange --test-threads=2
    memcheck bin/example-five_integers
    memcheck bin/example-foreign_pointer
    memcheck bin/example-pipeline
    wait
    # These may take all the device's memory for a moment, so they run alone.
    memcheck bin/test-behaviour out_of_memory
    wait
    cat "$SCRATCH"/tmp.*
    [[ ! -e $SCRATCH/failed ]] || { cat "$SCRATCH/failed"; return 1; }
}
