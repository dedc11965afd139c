// The macros for a program's own launches. It is built both for this GPU and for another.
#include <cuda_shim.h>

#include <string>

__managed__ int counter;

__global__ void count(int step) { counter += step; }
__global__ void store(int *to) { *to = 1; }

int main(int, char **argv) {
    const std::string mode = argv[1];
    cudaStream_t stream;
    if (mode == "code") {
        CUSHIM_CHECK_DEVICE_CODE();
        counter = 0;  // In the wrong build, this line would crash.
    }
    CUSHIM_CHECK_RUNTIME(cudaStreamCreate(&stream));
    if (mode == "refused") CUSHIM_CHECK_LAUNCH(stream, count<<<1, 4096, 0, stream>>>(1));
    if (mode == "fault") CUSHIM_CHECK_LAUNCH(stream, store<<<1, 1, 0, stream>>>(nullptr));
    CUSHIM_CHECK_LAUNCH(stream, count<<<1, 1, 0, stream>>>(7));
    if (mode == "capture") {
        cudaGraph_t graph;
        CUSHIM_CHECK_RUNTIME(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        CUSHIM_CHECK_LAUNCH(stream, count<<<1, 1, 0, stream>>>(100));
        CUSHIM_CHECK_RUNTIME(cudaStreamEndCapture(stream, &graph));
    }
    CUSHIM_CHECK_RUNTIME(cudaStreamSynchronize(stream));
    printf("the counter is %d\n", counter);
    return counter != 7;
}
