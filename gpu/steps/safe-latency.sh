# Safe stream-ordered calls, interleaved with the driver's and cudarc's.
check() {
    bin/bench-safe
}
