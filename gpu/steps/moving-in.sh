# The programs of the pages on moving in and on cuBLAS, the "before" ones too. Each verifies its own result.
CUDA=${CUDA_HOME:-/usr/local/cuda}

build() {
    local source
    for source in examples/moving-in/*.cu; do
        "$CUDA/bin/nvcc" -std=c++17 "-arch=${GPU_ARCH:-native}" -I"$PREFIX/include" "$source" \
            -L"$PREFIX/lib" -lcuda_shim -Xlinker "-rpath=$PREFIX/lib" -o "$SCRATCH/$(basename "$source" .cu)"
    done
    c++ -std=c++17 -Wall -Wextra -I"$PREFIX/include" -isystem "$CUDA/include" examples/moving-in/cublas.cpp \
        -L"$PREFIX/lib" -L"$CUDA/lib64" -Wl,-rpath,"$PREFIX/lib:$CUDA/lib64" \
        -lcuda_shim -lcublas -o "$SCRATCH/cublas"
}

check() {
    local program failed=0
    # cudarc asks the system's loader for cuBLAS.
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$CUDA/lib64
    for program in "$SCRATCH"/{runtime_{before,after,mixed},cublas} bin/example-{cudarc_{before,after,mixed},cublas}; do
        echo "== ${program##*/}"
        timeout -k 2 30 "$program" || { echo "FAILED with status $?"; failed=1; }
    done
    return $failed
}
