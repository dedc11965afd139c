# Eight threads, a million mixed operations and a hundred resets.
check() {
    bin/test-behaviour --ignored --show-output slow_
}
