# The interleaved study. A missed target shows in the log, and is not a failure.
check() {
    bin/cushim latency --require-gpu --plot "$RESULTS/latency.svg"
}
