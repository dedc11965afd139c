// Each block has the Tensor Memory Accelerator load one tile of a matrix, and writes it to `out`,
// where the tiles lie end to end. It needs compute capability 9.0, and a block of the tile's shape.
constexpr unsigned columns = 32, rows = 8;

struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};

extern "C" __global__ void load_tiles(const __grid_constant__ TensorMap map, unsigned *out) {
    __shared__ alignas(128) unsigned tile[rows * columns];
    __shared__ unsigned long long barrier;
    unsigned to = __cvta_generic_to_shared(tile), arrival = __cvta_generic_to_shared(&barrier);
    unsigned thread = threadIdx.y * columns + threadIdx.x;

    if (thread == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(arrival) : "memory");
        asm volatile("fence.proxy.async;" ::: "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrival),
                     "r"(unsigned(sizeof tile))
                     : "memory");
        asm volatile(
            "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
            " [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
            "l"(&map), "r"(blockIdx.x * columns), "r"(blockIdx.y * rows), "r"(arrival)
            : "memory");
    }
    __syncthreads();
    for (unsigned has_arrived = 0; !has_arrived;) {
        asm volatile(
            "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
            : "=r"(has_arrived)
            : "r"(arrival)
            : "memory");
    }
    out[(blockIdx.y * gridDim.x + blockIdx.x) * rows * columns + thread] = tile[thread];
}
