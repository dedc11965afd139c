# Copies and zero-copy from 4 B to 256 MiB, interleaved.
check() {
    bin/cushim latency --require-gpu --memory --plot "$RESULTS/memory.svg"
}
