# Each example verifies its own result.
check() {
    local example failed=0
    for example in bin/example-*; do
        echo "== $example"
        "$example" || failed=1
    done
    return $failed
}
