// y = a * x + y in the arithmetic of T. Each thread takes PerThread neighbouring elements.
#include <cuda_fp16.h>

#include <cuda/std/type_traits>

template <class T, unsigned PerThread>
__global__ void scale_add(float a, const T *x, T *y, unsigned n) {
    static_assert(cuda::std::is_same<T, __half>::value || cuda::std::is_floating_point<T>::value, "");
    unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * PerThread;
    for (unsigned i = first; i < first + PerThread && i < n; i++) y[i] = T(a) * x[i] + y[i];
}
