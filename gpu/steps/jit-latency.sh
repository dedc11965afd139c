# The compile cache's misses and hits. A missed target shows in the log, and is not a failure.
check() {
    bin/bench-jit
}
