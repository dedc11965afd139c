# The C examples, built against the prefix. Each verifies its own result.
build() {
    local source
    for source in examples/c/*.c; do
        cc -std=c99 -pedantic -Wall -Wextra -O2 -I"$PREFIX/include" "$source" \
            -L"$PREFIX/lib" -lcuda_shim -Wl,-rpath,"$PREFIX/lib" -o "$SCRATCH/$(basename "$source" .c)"
    done
}

check() {
    local example failed=0
    for example in "$SCRATCH"/*; do
        echo "== ${example##*/}"
        "$example" || failed=1
    done
    return $failed
}
