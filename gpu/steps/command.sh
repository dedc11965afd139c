# `cushim` and `cushim doctor`, on a working machine and on one that has been spoiled.

# expect STATUS TEXT COMMAND...
expect() {
    local wanted=$1 text=$2 status=0 output
    shift 2
    output=$("$@" 2>&1) || status=$?
    printf '$ %s\n%s\n\n' "$*" "$output"
    if ((status != wanted)) || [[ $output != *"$text"* ]]; then
        echo "FAILED: wanted status $wanted and \"$text\", and the status is $status"
        failures=$((failures + 1))
    fi
}

check() {
    local failures=0 stub
    expect 0 "a kernel ran, and its result was verified" bin/cushim doctor
    expect 0 '"ok": true' bin/cushim doctor --json
    expect 1 "Error (hidden_devices)" env CUDA_VISIBLE_DEVICES= bin/cushim doctor
    stub=$(find -L "${CUDA_HOME:-/usr/local/cuda}" -path '*/stubs/libcuda.so' -print -quit || true)
    expect 1 "Error (stub_driver)" env CUDA_SYS_DRIVER="${stub:-the toolkit has no stub}" bin/cushim doctor
    expect 0 "saxpy ran on the GPU" bin/cushim
    expect 0 "WRAPPER COST ONLY" env CUDA_VISIBLE_DEVICES= bin/cushim latency --case launch_4 --seconds 0
    expect 1 "a GPU is required" env CUDA_VISIBLE_DEVICES= bin/cushim latency --require-gpu
    ((failures == 0))
}
