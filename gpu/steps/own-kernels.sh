# A program's own __global__ functions, and the macros that check its build and its launches.
# The wrong build is for sm_80 with no PTX, so this needs a GPU of compute capability 9.0 or more.
compile() {
    "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" -std=c++17 -I"$PREFIX/include" "gpu/own-kernels/$1.cu" \
        -L"$PREFIX/lib" -lcuda_shim -Xlinker "-rpath=$PREFIX/lib" -o "$SCRATCH/$2" "${@:3}"
}

build() {
    local rdc job jobs=() right=-arch=${GPU_ARCH:-native}
    compile launches launches "$right" &
    jobs+=($!)
    for rdc in false true; do
        compile builds "right-rdc-$rdc" -rdc=$rdc "$right" &
        jobs+=($!)
        compile builds "wrong-rdc-$rdc" -rdc=$rdc -gencode arch=compute_80,code=sm_80 &
        jobs+=($!)
        compile builds "ptx-rdc-$rdc" -rdc=$rdc -arch=sm_80 &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}

# expect STATUS PATTERN PROGRAM MODE
expect() {
    local said status=0
    said=$("$SCRATCH/$3" "$4" 2>&1) || status=$?
    printf '== %s %s\n%s\n' "$3" "$4" "$said"
    [[ $status == "$1" && $said == *$2* ]] || { echo "WRONG: exit $status; expected $1 and $2"; failed=1; }
}

# inspected STATUS PROGRAM: the verdict of `cushim inspect` for this GPU.
inspected() {
    local status=0
    bin/cushim inspect "$SCRATCH/$2" || status=$?
    [[ $status == "$1" ]] || { echo "WRONG: inspect gave $status for $2; expected $1"; failed=1; }
}

check() {
    local rdc failed=0 cure='holds no code*__CUDA_ARCH__ 800; add -gencode arch=compute_*,code=sm_'
    "$SCRATCH/launches" || failed=1
    for rdc in false true; do
        expect 1 "the check for device code failed*$cure" "wrong-rdc-$rdc" code
        expect 1 "builds.cu:*count<<<1, 1, 0, stream>>>(7) failed*$cure" "wrong-rdc-$rdc" launch
        expect 0 "the counter is 7" "right-rdc-$rdc" code
        expect 0 "the counter is 7" "ptx-rdc-$rdc" code
        inspected 1 "wrong-rdc-$rdc"
        inspected 0 "right-rdc-$rdc"
        inspected 0 "ptx-rdc-$rdc"
    done
    expect 1 "count<<<1, 4096, 0, stream>>>(1) failed*cudaErrorInvalid" right-rdc-false refused
    CUSHIM_STRICT=1 expect 1 "store<<<1, 1, 0, stream>>>(nullptr) failed*only a new process" right-rdc-false fault
    CUSHIM_STRICT=1 expect 0 "the counter is 7" right-rdc-false capture
    return $failed
}
