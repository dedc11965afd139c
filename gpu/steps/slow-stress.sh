# Eight threads, a million mixed operations and a hundred resets; and a thousand graphs from batches.
check() {
    bin/test-behaviour --ignored --show-output slow_
}
