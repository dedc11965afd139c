# Every criterion benchmark.
check() {
    local failed=0
    export CRITERION_HOME=$SCRATCH
    bin/bench-launch --bench || failed=1
    bin/bench-memory --bench || failed=1
    return $failed
}
