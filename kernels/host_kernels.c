/* The kernels of kernels.ptx, of jit/ and of the examples as host functions, for cuda-fake. */
#include <cuda_fake.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

static uint32_t word(const cuda_fake_launch *launch, size_t index) {
    uint32_t value;
    memcpy(&value, launch->args[index], sizeof value);
    return value;
}

static uint64_t address(const cuda_fake_launch *launch, size_t index) {
    uint64_t value;
    memcpy(&value, launch->args[index], sizeof value);
    return value;
}

/* The `size` bytes that an argument points to, or NULL after a fault. */
static const void *input(const cuda_fake_launch *launch, size_t index, size_t size) {
    return size ? launch->read(launch, address(launch, index), size) : NULL;
}

/* The same, for bytes that the kernel writes. */
static void *output(const cuda_fake_launch *launch, size_t index, size_t size) {
    return size ? launch->write(launch, address(launch, index), size) : NULL;
}

/* How many elements get a thread, given the argument that holds their number. */
static size_t covered(const cuda_fake_launch *launch, size_t index) {
    size_t threads = (size_t)launch->grid[0] * launch->block[0], n = word(launch, index);
    return threads < n ? threads : n;
}

static void nothing(const cuda_fake_launch *launch) { (void)launch; }

static void saxpy(const cuda_fake_launch *launch) {
    size_t n = covered(launch, 3);
    const float *x = input(launch, 1, 4 * n);
    float a, *y = output(launch, 2, 4 * n);
    memcpy(&a, launch->args[0], sizeof a);
    for (size_t i = 0; x && y && i < n; i++) y[i] = fmaf(a, x[i], y[i]);
}

static void add(const cuda_fake_launch *launch) {
    size_t n = covered(launch, 2);
    uint32_t *data = output(launch, 0, 4 * n);
    for (size_t i = 0; data && i < n; i++) data[i] += word(launch, 1);
}

static void mix(const cuda_fake_launch *launch) {
    size_t n = covered(launch, 3);
    uint32_t *to = output(launch, 0, 4 * n);
    const uint32_t *from = input(launch, 1, 4 * n);
    for (size_t i = 0; to && from && i < n; i++) to[i] = 31 * to[i] + from[i] + word(launch, 2);
}

static void geometry(const cuda_fake_launch *launch) {
    uint32_t *out = output(launch, 0, 4 * 7);
    if (!out) return;
    memcpy(out, launch->grid, sizeof launch->grid);
    memcpy(out + 3, launch->block, sizeof launch->block);
    out[6] = launch->shared_bytes;
}

static void ends(const cuda_fake_launch *launch) {
    uint32_t big[32], *out = output(launch, 2, 4);
    memcpy(big, launch->args[1], sizeof big);
    if (out) *out = word(launch, 0) + big[0] + big[31];
}

static void square(const cuda_fake_launch *launch) {
    size_t n = covered(launch, 1);
    uint32_t *x = output(launch, 0, 4 * n);
    for (size_t i = 0; x && i < n; i++) x[i] *= x[i];
}

static void apply(const cuda_fake_launch *launch) {
    size_t n = covered(launch, 1);
    uint32_t *data = output(launch, 0, 4 * n);
    for (size_t i = 0; data && i < n; i++) data[i] = 3 * data[i] + 1;
}

/* These two hold for positive, normal halves. */
static float from_half(uint16_t bits) { return ldexpf((float)(1024 + bits % 1024), bits / 1024 - 25); }

static uint16_t to_half(float value) {
    int exponent;
    long mantissa = lrintf(2048 * frexpf(value, &exponent));
    return (uint16_t)(1024 * (exponent + 13) + mantissa);
}

static void scale_add_halves(const cuda_fake_launch *launch) {
    size_t n = word(launch, 3);
    const uint16_t *x = input(launch, 1, 2 * n);
    uint16_t *y = output(launch, 2, 2 * n);
    float a;
    memcpy(&a, launch->args[0], sizeof a);
    for (size_t i = 0; x && y && i < n; i++) y[i] = to_half(a * from_half(x[i]) + from_half(y[i]));
}

/* A tensor map starts with its address. The rest is opaque, so this takes the tests' 100 by 20. */
static void load_tiles(const cuda_fake_launch *launch) {
    const uint32_t *matrix = input(launch, 0, 4 * 100 * 20);
    size_t across = launch->grid[0], n = across * launch->grid[1] * 256;
    uint32_t *out = output(launch, 1, 4 * n);
    for (size_t i = 0; matrix && out && i < n; i++) {
        size_t column = i / 256 % across * 32 + i % 32, row = i / 256 / across * 8 + i % 256 / 32;
        out[i] = column < 100 && row < 20 ? matrix[row * 100 + column] : 0;
    }
}

const cuda_fake_kernel cuda_fake_kernels[] = {
    {.name = "square", .run = square, .arg_sizes = (const size_t[]){8, 4, 0}},
    {.name = "apply", .run = apply, .arg_sizes = (const size_t[]){8, 4, 0}},
    {.name = "load_tiles", .run = load_tiles, .arg_sizes = (const size_t[]){128, 8, 0}},
    {.name = "_Z9scale_addI6__halfLj4EEvfPKT_PS1_j", .run = scale_add_halves,
     .arg_sizes = (const size_t[]){4, 8, 8, 4, 0}},
    {.name = "empty0", .run = nothing},    {.name = "empty4", .run = nothing},
    {.name = "empty16", .run = nothing},   {.name = "spin", .run = nothing},
    {.name = "saxpy", .run = saxpy},       {.name = "add", .run = add},
    {.name = "mix", .run = mix},           {.name = "geometry", .run = geometry},
    {.name = "ends", .run = ends},         {.name = NULL},
};
