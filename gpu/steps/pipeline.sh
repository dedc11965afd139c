# The C++ pipeline, built from the prefix as a user would, on the GPU and then on the fake.
build() {
    cmake -S examples/cpp/pipeline -B "$SCRATCH" -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_BUILD_TYPE=Release
    cmake --build "$SCRATCH"
}

check() {
    local failed=0
    "$SCRATCH/pipeline" kernels/kernels.ptx | tee "$SCRATCH/output" || failed=1
    grep -q "graphs instantiated: 1$" "$SCRATCH/output" || { echo "no frame was patched in"; failed=1; }
    ctest --test-dir "$SCRATCH" --no-tests=error --output-on-failure || failed=1
    return $failed
}
