# The C library inside a Python process, beside PyTorch and CuPy.
check() {
    # With more hardware queues, unrelated streams are less often ordered by accident.
    CUDA_DEVICE_MAX_CONNECTIONS=32 python3 -B -u -X faulthandler gpu/pytorch/main.py
}
