# Each example verifies its own result. Those in examples/moving-in have a step of their own.
check() {
    local example failed=0
    for example in bin/example-*; do
        [[ ! -e examples/moving-in/${example#bin/example-}.rs ]] || continue
        echo "== $example"
        "$example" || failed=1
    done
    return $failed
}
