/* The structs of Arrow's C interfaces, for a program that has no Arrow or nanoarrow header.
 * They are under the guards that the specification gives, so those headers may come before or
 * after this one. The stream interface is here because nanoarrow takes the flags to imply it. */
#ifndef CUDA_SHIM_ARROW_H
#define CUDA_SHIM_ARROW_H

#include <stdint.h>

#include "cuda_shim.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifndef ARROW_C_DATA_INTERFACE
/// Tells later headers that `ArrowSchema` and `ArrowArray` are defined.
#define ARROW_C_DATA_INTERFACE

/// The order of a dictionary's values has a meaning.
#define ARROW_FLAG_DICTIONARY_ORDERED 1
/// Values may be null.
#define ARROW_FLAG_NULLABLE 2
/// Each map's keys are in order.
#define ARROW_FLAG_MAP_KEYS_SORTED 4

/// The type of an array's values.
struct ArrowSchema {
    /// The type as a format string, such as "i" for `int32_t`.
    const char *format;
    /// The column's name, or null.
    const char *name;
    /// Keys and values in Arrow's binary form, or null.
    const char *metadata;
    /// Any of the `ARROW_FLAG_*` bits.
    int64_t flags;
    /// The length of `children`.
    int64_t n_children;
    /// The types of a nested type's parts.
    struct ArrowSchema **children;
    /// The type of a dictionary's values, or null if there is no dictionary.
    struct ArrowSchema *dictionary;
    /// The consumer calls this once, when it is done. It is null afterwards.
    void (*release)(struct ArrowSchema *);
    /// The producer's own data, for `release`.
    void *private_data;
};

/// An array's buffers, whose type an `ArrowSchema` gives.
struct ArrowArray {
    /// The number of values.
    int64_t length;
    /// How many are null, or -1 if that is unknown.
    int64_t null_count;
    /// The values to skip at the start of each buffer.
    int64_t offset;
    /// The length of `buffers`.
    int64_t n_buffers;
    /// The length of `children`.
    int64_t n_children;
    /// For a primitive array, the validity bitmap and then the values.
    const void **buffers;
    /// The arrays of a nested type's parts.
    struct ArrowArray **children;
    /// A dictionary's values, or null if there is no dictionary.
    struct ArrowArray *dictionary;
    /// The consumer calls this once, when it is done. It is null afterwards.
    void (*release)(struct ArrowArray *);
    /// The producer's own data, for `release`.
    void *private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
/// Tells later headers that `ArrowArrayStream` is defined.
#define ARROW_C_STREAM_INTERFACE

/// A source of arrays of one type. The shim does not use it.
struct ArrowArrayStream {
    /// Writes the arrays' type, and gives 0 or an `errno` value.
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    /// Writes the next array, or a released one at the end, and gives 0 or an `errno` value.
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    /// The text of the latest failure, or null.
    const char *(*get_last_error)(struct ArrowArrayStream *);
    /// The consumer calls this once, when it is done. It is null afterwards.
    void (*release)(struct ArrowArrayStream *);
    /// The producer's own data, for `release`.
    void *private_data;
};

#endif

#ifndef ARROW_C_DEVICE_DATA_INTERFACE
/// Tells later headers that `ArrowDeviceArray` is defined.
#define ARROW_C_DEVICE_DATA_INTERFACE

/// A kind of memory: one of the `ARROW_DEVICE_*` values.
typedef int32_t ArrowDeviceType;

/// Plain host memory.
#define ARROW_DEVICE_CPU 1
/// CUDA device memory.
#define ARROW_DEVICE_CUDA 2
/// Host memory that CUDA has pinned.
#define ARROW_DEVICE_CUDA_HOST 3
/// An OpenCL buffer.
#define ARROW_DEVICE_OPENCL 4
/// A Vulkan buffer.
#define ARROW_DEVICE_VULKAN 7
/// A Metal buffer.
#define ARROW_DEVICE_METAL 8
/// A Verilog simulator's memory.
#define ARROW_DEVICE_VPI 9
/// ROCm device memory.
#define ARROW_DEVICE_ROCM 10
/// Host memory that ROCm has pinned.
#define ARROW_DEVICE_ROCM_HOST 11
/// A device that the producer and the consumer agree on.
#define ARROW_DEVICE_EXT_DEV 12
/// CUDA managed memory.
#define ARROW_DEVICE_CUDA_MANAGED 13
/// oneAPI's unified shared memory.
#define ARROW_DEVICE_ONEAPI 14
/// A WebGPU buffer.
#define ARROW_DEVICE_WEBGPU 15
/// A Hexagon DSP's memory.
#define ARROW_DEVICE_HEXAGON 16

/// An array, and the device whose memory its buffers are in.
struct ArrowDeviceArray {
    /// The array. Releasing it releases the whole struct.
    struct ArrowArray array;
    /// The device's number.
    int64_t device_id;
    /// The kind of memory.
    ArrowDeviceType device_type;
    /// Null, or the address of a `CUevent` to wait for before reading the buffers.
    void *sync_event;
    /// Zero.
    int64_t reserved[3];
};

#endif

#ifdef __cplusplus
}
#endif

#endif
