# A round trip of device memory through nanoarrow, built with its CUDA support.
build() {
    local cuda=${CUDA_HOME:-/usr/local/cuda} stub
    stub=$(find -L "$cuda" -path '*/stubs/libcuda.so' -print -quit || true)
    cc -std=gnu99 -DNANOARROW_DEVICE_WITH_CUDA -Inanoarrow -I"$PREFIX/include" -I"$cuda/include" \
        gpu/arrow/round_trip.c nanoarrow/nanoarrow/{common,device}/*.c -o "$SCRATCH/round_trip" \
        -L"$PREFIX/lib" -Wl,-rpath,"$PREFIX/lib" -lcuda_shim "${stub:--l:libcuda.so.1}"
}

check() {
    "$SCRATCH/round_trip" kernels/kernels.ptx
}
