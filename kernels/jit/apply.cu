// One of a linked pair: data[i] = step(data[i]), where step.cu has the function.
extern __device__ unsigned step(unsigned value);

extern "C" __global__ void apply(unsigned *data, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] = step(data[i]);
}
