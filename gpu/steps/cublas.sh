# cuBLAS and a statically linked cudart on the shim's stream and buffers, then cudaDeviceReset.
build() {
    local cuda=${CUDA_HOME:-/usr/local/cuda}
    c++ -std=c++17 -Wall -Wextra -O2 -I"$PREFIX/include" -isystem "$cuda/include" gpu/cublas/product.cpp \
        -L"$PREFIX/lib" -L"$cuda/lib64" -Wl,-rpath,"$PREFIX/lib:$cuda/lib64" \
        -lcuda_shim -lcublas -lcudart_static -ldl -lrt -pthread -o "$SCRATCH/product"
}

check() {
    if readelf -d "$SCRATCH/product" | grep 'NEEDED.*libcuda\(rt\)\?\.so'; then return 1; fi
    "$SCRATCH/product" 2>&1 | tee "$SCRATCH/said"
    [[ $(tail -n 1 "$SCRATCH/said") == "the static objects were destroyed" ]]
}
