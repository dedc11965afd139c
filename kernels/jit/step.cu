// The function that apply.cu calls.
__device__ unsigned step(unsigned value) { return 3 * value + 1; }
