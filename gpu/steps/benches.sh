# criterion's launch group, then other libraries' launches interleaved with ours.
check() {
    local failed=0
    export CRITERION_HOME=$SCRATCH
    bin/bench-launch --bench '^(launch_[0-9]+|others_4)/' || failed=1
    bin/bench-compare || failed=1
    return $failed
}
