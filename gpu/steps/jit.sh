# Kernels from source, with this machine's NVRTC and nvJitLink: the whole suite in Rust, then a
# half-precision template, a linked pair and a TMA kernel from C and C++, cold and from the cache.

# passes COUNT COMMAND...: a filter that matches nothing is a failure too.
passes() {
    "${@:2}" --include-ignored --test-threads=16 | tee "$SCRATCH/said" && grep -Eq "ok\. $1 passed" "$SCRATCH/said" ||
        failed=1
}

check() {
    local failed=0
    # NVRTC has a cache of its own, which one test would starve of room.
    export CUDA_CACHE_PATH=$SCRATCH/nvidia
    passes '[1-9][0-9]+' bin/test-jit --skip nvccs_
    passes 3 bin/test-c_api right_cold_and_cached
    passes 3 bin/test-cpp_api right_cold_and_cached
    return $failed
}
