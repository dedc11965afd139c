# `<<<>>>` and the C++ header, interleaved with a direct baseline.
build() {
    PATH=$PATH:/usr/local/cuda/bin
    nvcc -std=c++17 -O2 -arch=native -I"$PREFIX/include" gpu/latency/nvcc.cu \
        "$PREFIX/lib/libcuda_shim.a" -o "$SCRATCH/latency"
}

check() {
    "$SCRATCH/latency"
}
