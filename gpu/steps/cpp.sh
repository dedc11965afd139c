# The C++ tests, the C++ examples, and the header under nvcc, with and without exceptions.
build() {
    local source flags=(-std=c++17 -O1 -I"$PREFIX/include") static=$PREFIX/lib/libcuda_shim.a
    for source in examples/cpp/*.cpp; do
        g++ "${flags[@]}" -Wall -Wextra "$source" "$static" -o "$SCRATCH/$(basename "$source" .cpp)"
    done
    PATH=$PATH:/usr/local/cuda/bin
    nvcc "${flags[@]}" gpu/cpp/own_kernel.cu "$static" -o "$SCRATCH/own_kernel"
    nvcc "${flags[@]}" -Xcompiler -fno-exceptions gpu/cpp/own_kernel.cu "$static" \
        -o "$SCRATCH/own_kernel_no_exceptions"
}

check() {
    local program failed=0
    bin/test-cpp_api --include-ignored --test-threads=8 || failed=1
    for program in "$SCRATCH"/*; do
        echo "== $(basename "$program")"
        "$program" || { echo "FAILED with status $?"; failed=1; }
    done
    return $failed
}
