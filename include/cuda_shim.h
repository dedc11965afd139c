/* The C API of cuda-shim: thin checked wrappers over the CUDA driver, at the driver's own cost.
 * It is C99 and C++, needs no CUDA header, and mixes with cuda.h and cuda_runtime.h.
 *
 * Status    0 is success, a positive status is the driver's CUresult, and a negative one is a
 *           CUSHIM_ERROR_*. cushim_error_message() has the text of the thread's latest failure.
 * Objects   Whatever a call writes to a `cushim_x **` is yours to pass to cushim_x_destroy, in any
 *           order: each object keeps what it needs alive. Destroying null succeeds, and a destroy
 *           that fails still frees the object.
 * Results   They come last, and are written only on success; after a failure a new object is null.
 * Null      It is refused by name, except for options (the defaults) and empty arrays. A function
 *           that returns no status returns zero or null for it, and sets the error's text.
 * Structs   One that starts with `struct_size` may grow. Declare it with CUSHIM_INIT, for results
 *           too. Zero is every option's default.
 * Threads   Any thread may use any object. Through a const pointer, many may at once; that is about
 *           the handle, not a buffer's bytes. Only bind, push and pop change the current context.
 * Work      The shim tracks no GPU work. Keep memory allocated until its work has finished.
 * Paths     They are any bytes on Unix, and UTF-8 on Windows.
 * Hot       A call marked so is one driver call, with no allocation or lock.
 *
 * Generated from cuda-shim/capi by `cargo xtask generate`; do not edit.
 */

#ifndef CUDA_SHIM_H
#define CUDA_SHIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// The first number of this header's version.
#define CUSHIM_VERSION_MAJOR 0
/// The second number of this header's version.
#define CUSHIM_VERSION_MINOR 4
/// The third number of this header's version.
#define CUSHIM_VERSION_PATCH 0
/// This header's version as one number. `cushim_version` gives the library's.
#define CUSHIM_VERSION \
    (CUSHIM_VERSION_MAJOR * 10000 + CUSHIM_VERSION_MINOR * 100 + CUSHIM_VERSION_PATCH)

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUgraph_st;
struct CUgreenCtx_st;
struct CUkern_st;
struct CUlib_st;
struct CUmemPoolHandle_st;
struct CUmod_st;
struct CUstream_st;
struct ArrowDeviceArray;
struct ArrowSchema;
struct DLManagedTensorVersioned;

/// The call succeeded. A positive status is the driver's `CUresult`, unchanged.
#define CUSHIM_SUCCESS 0

/// An argument or a setting was refused before it reached the driver.
#define CUSHIM_ERROR_INVALID_ARGUMENT (-1)

/// The object is from before its context was reset.
#define CUSHIM_ERROR_RESET (-2)

/// This process was forked after CUDA was initialised.
#define CUSHIM_ERROR_FORKED (-3)

/// The device, the driver or this library lacks the feature.
#define CUSHIM_ERROR_UNSUPPORTED (-4)

/// The call was made inside a stream callback.
#define CUSHIM_ERROR_IN_CALLBACK (-5)

/// The call can't be captured, and the stream is capturing.
#define CUSHIM_ERROR_CAPTURING (-6)

/// The bytes are not a whole PTX, cubin or fatbin image.
#define CUSHIM_ERROR_BAD_IMAGE (-7)

/// The image holds no code that this device and driver can run.
#define CUSHIM_ERROR_IMAGE_MISMATCH (-8)

/// The arguments or the size given differ from the kernel's or the variable's.
#define CUSHIM_ERROR_SIGNATURE (-9)

/// A file could not be read or written.
#define CUSHIM_ERROR_IO (-10)

/// The host has no memory left for what the call must keep.
#define CUSHIM_ERROR_OUT_OF_HOST_MEMORY (-11)

/// A library step's function reported a failure of its own.
#define CUSHIM_ERROR_STEP_FAILED (-12)

/// NVRTC failed, as for a mistake in the source. The message has its own status and its log.
#define CUSHIM_ERROR_NVRTC (-13)

/// nvJitLink failed, as for an undefined symbol. The message has its own status and its log.
#define CUSHIM_ERROR_NVJITLINK (-14)

/// NVRTC or nvJitLink is not installed, or the one that is can't do this.
#define CUSHIM_ERROR_NO_COMPILER (-15)

/// The library has a bug, and stopped the call.
#define CUSHIM_ERROR_PANIC (-1000)

/// Room for any device's name or PCI address.
#define CUSHIM_DEVICE_TEXT_SIZE 257

/// Stream-ordered allocation and pools.
#define CUSHIM_FEATURE_POOLS 1

/// Managed memory.
#define CUSHIM_FEATURE_MANAGED_MEMORY 2

/// Host access to managed memory while kernels run, and prefetching.
#define CUSHIM_FEATURE_CONCURRENT_MANAGED_ACCESS 3

/// Registering host memory that the device may only read.
#define CUSHIM_FEATURE_READ_ONLY_REGISTRATION 4

/// Kernels reading and writing plain host memory.
#define CUSHIM_FEATURE_PAGEABLE_MEMORY_ACCESS 5

/// Cooperative launches.
#define CUSHIM_FEATURE_COOPERATIVE_LAUNCH 6

/// Thread block clusters.
#define CUSHIM_FEATURE_CLUSTER_LAUNCH 7

/// Reserving addresses and mapping memory into them.
#define CUSHIM_FEATURE_VIRTUAL_MEMORY 8

/// Exporting and importing physical memory by file descriptor.
#define CUSHIM_FEATURE_MEMORY_SHARING 9

/// Exporting and importing pools by file descriptor.
#define CUSHIM_FEATURE_POOL_SHARING 10

/// Tensor maps.
#define CUSHIM_FEATURE_TENSOR_MAPS 11

/// Green contexts.
#define CUSHIM_FEATURE_GREEN_CONTEXTS 12

/// Writing a value from a stream, and waiting for one.
#define CUSHIM_FEATURE_STREAM_VALUES 13

/// As the last size of a split: all the multiprocessors that are left.
#define CUSHIM_GREEN_CONTEXT_REST 4294967295

/// `word - value`, taken as signed, is not negative. So a counter may wrap around.
#define CUSHIM_CONDITION_AT_LEAST 0

/// `word == value`.
#define CUSHIM_CONDITION_EQUAL 1

/// `word & value` is not zero.
#define CUSHIM_CONDITION_AND 2

/// `~(word | value)` is not zero.
#define CUSHIM_CONDITION_NOR 3

/// Stands for the host where a device's number is expected.
#define CUSHIM_CPU (-1)

/// Memory that CUDA knows nothing of: plain host memory, or an address that is not in use.
#define CUSHIM_MEMORY_HOST 0

/// Page-locked host memory: pinned, mapped or registered.
#define CUSHIM_MEMORY_PINNED 1

/// Device memory, from a pool or not. It is the one kind that the CPU can't reach.
#define CUSHIM_MEMORY_DEVICE 2

/// Managed memory, which moves between the host and devices.
#define CUSHIM_MEMORY_MANAGED 3

/// A device may not touch the memory.
#define CUSHIM_ACCESS_NONE 0

/// A device may read the memory.
#define CUSHIM_ACCESS_READ_ONLY 1

/// A device may read and write the memory.
#define CUSHIM_ACCESS_READ_WRITE 2

/// Other code's memory, or a module's variable: the buffer frees nothing.
#define CUSHIM_ALLOCATOR_FOREIGN 0

/// `cuMemAlloc` or `cudaMalloc`.
#define CUSHIM_ALLOCATOR_DEVICE 1

/// `cuMemAllocAsync` or `cudaMallocAsync`.
#define CUSHIM_ALLOCATOR_POOL 2

/// `cuMemHostAlloc` or `cudaHostAlloc`.
#define CUSHIM_ALLOCATOR_PINNED 3

/// `cuMemHostRegister` or `cudaHostRegister`.
#define CUSHIM_ALLOCATOR_REGISTERED 4

/// `cuMemAllocManaged` or `cudaMallocManaged`.
#define CUSHIM_ALLOCATOR_MANAGED 5

/// `cuIpcOpenMemHandle` or `cudaIpcOpenMemHandle`.
#define CUSHIM_ALLOCATOR_IPC 6

/// `cuMemMap`, for a growing buffer. It can't be adopted.
#define CUSHIM_ALLOCATOR_VIRTUAL 7

/// `cuMemPoolImportPointer`.
#define CUSHIM_ALLOCATOR_IMPORTED_POOL 8

/// The memory is seldom written, so each reader may keep a copy.
#define CUSHIM_ADVICE_READ_MOSTLY 1

/// Undoes `CUSHIM_ADVICE_READ_MOSTLY`.
#define CUSHIM_ADVICE_UNSET_READ_MOSTLY 2

/// The memory should stay with the processor when others touch it.
#define CUSHIM_ADVICE_PREFERRED_LOCATION 3

/// Undoes `CUSHIM_ADVICE_PREFERRED_LOCATION`.
#define CUSHIM_ADVICE_UNSET_PREFERRED_LOCATION 4

/// The memory should stay mapped for the processor, wherever it is.
#define CUSHIM_ADVICE_ACCESSED_BY 5

/// Undoes `CUSHIM_ADVICE_ACCESSED_BY` for the processor.
#define CUSHIM_ADVICE_UNSET_ACCESSED_BY 6

/// Every stream's work may use the memory, as at first.
#define CUSHIM_ATTACHMENT_GLOBAL 0

/// No stream's work may use the memory.
#define CUSHIM_ATTACHMENT_HOST 1

/// Only this stream's work may use the memory, until the stream is destroyed. It can't be the
/// legacy default stream.
#define CUSHIM_ATTACHMENT_STREAM 2

/// Text, which the driver compiles while loading.
#define CUSHIM_FORMAT_PTX 1

/// An ELF file with machine code for one architecture.
#define CUSHIM_FORMAT_CUBIN 2

/// A container from which the driver picks the entry that suits the GPU.
#define CUSHIM_FORMAT_FATBIN 3

/// Bytecode for tile kernels, which drivers for CUDA 13.1 and newer compile while loading.
#define CUSHIM_FORMAT_TILE_IR 4

/// Code that this library does not know.
#define CUSHIM_CODE_OTHER 0

/// PTX.
#define CUSHIM_CODE_PTX 1

/// Machine code (SASS).
#define CUSHIM_CODE_MACHINE 2

/// The input of link-time optimisation.
#define CUSHIM_CODE_LTO_IR 3

/// Tile IR.
#define CUSHIM_CODE_TILE_IR 4

/// Code that is ready to load.
#define CUSHIM_OUTPUT_LOADABLE 0

/// Code for a linker, which may use what other inputs define.
#define CUSHIM_OUTPUT_RELOCATABLE 1

/// LTO IR for a linker, which optimises it with its other inputs.
#define CUSHIM_OUTPUT_LTO 2

/// A kernel follows its context, and a context leaves it to the driver.
#define CUSHIM_CACHE_CONFIG_NO_PREFERENCE 0

/// More shared memory, and a smaller L1 cache.
#define CUSHIM_CACHE_CONFIG_PREFER_SHARED 1

/// A larger L1 cache, and less shared memory.
#define CUSHIM_CACHE_CONFIG_PREFER_L1 2

/// As much L1 cache as shared memory.
#define CUSHIM_CACHE_CONFIG_PREFER_EQUAL 3

/// Any one-byte type, 8-bit floats included.
#define CUSHIM_TENSOR_ELEMENT_U8 0

/// A 16-bit integer.
#define CUSHIM_TENSOR_ELEMENT_U16 1

/// `uint32_t`.
#define CUSHIM_TENSOR_ELEMENT_U32 2

/// `int32_t`.
#define CUSHIM_TENSOR_ELEMENT_I32 3

/// `uint64_t`.
#define CUSHIM_TENSOR_ELEMENT_U64 4

/// `int64_t`.
#define CUSHIM_TENSOR_ELEMENT_I64 5

/// Half precision.
#define CUSHIM_TENSOR_ELEMENT_F16 6

/// `float`.
#define CUSHIM_TENSOR_ELEMENT_F32 7

/// `double`.
#define CUSHIM_TENSOR_ELEMENT_F64 8

/// bfloat16.
#define CUSHIM_TENSOR_ELEMENT_BF16 9

/// `float`, with subnormal values flushed to zero.
#define CUSHIM_TENSOR_ELEMENT_F32_FTZ 10

/// TensorFloat-32.
#define CUSHIM_TENSOR_ELEMENT_TF32 11

/// TensorFloat-32, with subnormal values flushed to zero.
#define CUSHIM_TENSOR_ELEMENT_TF32_FTZ 12

/// 4-bit values, with no gaps in shared memory. It needs compute capability 10.0.
#define CUSHIM_TENSOR_ELEMENT_U4_ALIGN8 13

/// 4-bit values, of which 16 take 16 bytes of shared memory. It needs compute capability 10.0.
#define CUSHIM_TENSOR_ELEMENT_U4_ALIGN16 14

/// 6-bit values, of which 16 take 16 bytes of shared memory. It needs compute capability 10.0.
#define CUSHIM_TENSOR_ELEMENT_U6_ALIGN16 15

/// A tile's rows are not shuffled in shared memory.
#define CUSHIM_SWIZZLE_NONE 0

/// 16-byte pieces are shuffled within 32 bytes.
#define CUSHIM_SWIZZLE_BYTES32 1

/// 16-byte pieces are shuffled within 64 bytes.
#define CUSHIM_SWIZZLE_BYTES64 2

/// 16-byte pieces are shuffled within 128 bytes.
#define CUSHIM_SWIZZLE_BYTES128 3

/// 32-byte pieces are shuffled within 128 bytes. It needs compute capability 10.0.
#define CUSHIM_SWIZZLE_BYTES128_ATOM32 4

/// `CUSHIM_SWIZZLE_BYTES128_ATOM32`, and every other row swaps the halves of each 16 bytes.
#define CUSHIM_SWIZZLE_BYTES128_ATOM32_FLIP8 5

/// 64-byte pieces are shuffled within 128 bytes. It needs compute capability 10.0.
#define CUSHIM_SWIZZLE_BYTES128_ATOM64 6

/// The channels are not interleaved.
#define CUSHIM_INTERLEAVE_NONE 0

/// 16 bytes of channels lie together, as in NC/8HWC8.
#define CUSHIM_INTERLEAVE_BYTES16 1

/// 32 bytes of channels lie together.
#define CUSHIM_INTERLEAVE_BYTES32 2

/// The L2 cache fetches no more than for any load.
#define CUSHIM_L2_PROMOTION_NONE 0

/// The L2 cache fetches 64 bytes at once.
#define CUSHIM_L2_PROMOTION_BYTES64 1

/// The L2 cache fetches 128 bytes at once.
#define CUSHIM_L2_PROMOTION_BYTES128 2

/// The L2 cache fetches 256 bytes at once.
#define CUSHIM_L2_PROMOTION_BYTES256 3

/// The capturing thread's raw calls spoil the capture if they would fall outside it.
#define CUSHIM_CAPTURE_MODE_THREAD_LOCAL 0

/// Any thread's raw calls spoil the capture if they would fall outside it.
#define CUSHIM_CAPTURE_MODE_GLOBAL 1

/// Such raw calls don't spoil the capture, and another thread may end it.
#define CUSHIM_CAPTURE_MODE_RELAXED 2

/// The stream is not capturing.
#define CUSHIM_CAPTURE_STATUS_NONE 0

/// The stream is capturing.
#define CUSHIM_CAPTURE_STATUS_ACTIVE 1

/// A call has spoiled the capture, which must still be ended.
#define CUSHIM_CAPTURE_STATUS_INVALIDATED 2

/// Later launches do the new work. After any other outcome, nothing has changed.
#define CUSHIM_UPDATE_APPLIED 0

/// The nodes or the edges differ.
#define CUSHIM_UPDATE_REFUSED_TOPOLOGY 1

/// A node is of another type.
#define CUSHIM_UPDATE_REFUSED_NODE_TYPE 2

/// A kernel changed in a way that can't be patched.
#define CUSHIM_UPDATE_REFUSED_KERNEL 3

/// A node's parameters or attributes changed in a way that can't be patched, or are invalid.
#define CUSHIM_UPDATE_REFUSED_PARAMETERS 4

/// The driver refused for another reason.
#define CUSHIM_UPDATE_REFUSED_OTHER 5

/// The host patches a batch's arguments, until a sequence has changed enough for the device to be
/// quicker, if it is able. That takes a CUDA 12.4 driver and compute capability 7.0. A context's
/// first batch that may use the device loads a kernel, and so waits for the context's work.
#define CUSHIM_PATCHING_AUTOMATIC 0

/// The host always patches, with a driver call for each changed launch.
#define CUSHIM_PATCHING_HOST 1

/// The device patches from a sequence's first graph, unless its lanes run side by side. If the
/// device is not able, creating the batch says why.
#define CUSHIM_PATCHING_DEVICE 2

/// The submission was a replay, or there has been none.
#define CUSHIM_MISS_NONE 0

/// The sequence was not among those remembered for its stream. It went out plain.
#define CUSHIM_MISS_NEW_SEQUENCE 1

/// The sequence had repeated and had no graph, so one was built.
#define CUSHIM_MISS_FIRST_REPEAT 2

/// Something changed that can't be patched, so the graph was built again.
#define CUSHIM_MISS_UNPATCHABLE 3

/// A kernel's attribute or the context's stack size had changed, so the graph was built again.
#define CUSHIM_MISS_OUTDATED 4

/// The graph was built again, to let the device patch it.
#define CUSHIM_MISS_MOVED_TO_DEVICE 5

/// The driver won't make a graph of it, or the host has no memory for one. It went out plain.
#define CUSHIM_MISS_GRAPH_REFUSED 6

/// Too many graphs were dropped before they had paid for themselves. It went out plain.
#define CUSHIM_MISS_UNPROFITABLE 7

/// A library step allocates or frees memory. It went out plain.
#define CUSHIM_MISS_ALLOCATES 8

/// The stream was capturing. It went out plain.
#define CUSHIM_MISS_CAPTURING 9

/// `CUSHIM_STRICT=1` is set. It went out plain.
#define CUSHIM_MISS_STRICT 10

/// DLPack's code for signed integers.
#define CUSHIM_DLPACK_INT 0

/// DLPack's code for unsigned integers.
#define CUSHIM_DLPACK_UINT 1

/// DLPack's code for IEEE floating-point numbers.
#define CUSHIM_DLPACK_FLOAT 2

/// DLPack's code for bfloat16.
#define CUSHIM_DLPACK_BFLOAT 4

/// DLPack's code for complex numbers, whose `bits` count both parts.
#define CUSHIM_DLPACK_COMPLEX 5

/// DLPack's code for booleans.
#define CUSHIM_DLPACK_BOOL 6

/// A kernel's arguments, for when their types are known only at run time.
typedef struct cushim_arguments cushim_arguments;

/// Makes a set of streams wait for a set of streams and events.
typedef struct cushim_barrier cushim_barrier;

/// Collects launches, fills, copies and library calls, and replays them as one graph once they repeat.
typedef struct cushim_batch cushim_batch;

/// Bytes of any kind of CUDA memory.
typedef struct cushim_buffer cushim_buffer;

/// Device code from a program or a linker.
typedef struct cushim_compiled cushim_compiled;

/// A device's primary context, shared with cudart, cuBLAS and PyTorch, or a borrowed context.
typedef struct cushim_context cushim_context;

/// What `cushim_context_push` gives, to restore the thread's earlier context with.
typedef struct cushim_context_guard cushim_context_guard;

/// A point in a stream's work, which the host and other streams can wait for.
typedef struct cushim_event cushim_event;

/// A description of work, from a capture.
typedef struct cushim_graph cushim_graph;

/// A graph that is ready to launch. It may be updated or destroyed while earlier launches run.
typedef struct cushim_graph_exec cushim_graph_exec;

/// Some of a device's multiprocessors. Kernels on its streams run on those alone.
typedef struct cushim_green_context cushim_green_context;

/// Device memory whose size changes while its address stays the same. No other thread uses it, or its
/// buffer, during a call that changes it.
typedef struct cushim_growing_buffer cushim_growing_buffer;

/// PTX, a cubin or a fatbin that has been read and checked, with no driver.
typedef struct cushim_image cushim_image;

/// A `__global__` function.
typedef struct cushim_kernel cushim_kernel;

/// An image that is loaded once, for every device.
typedef struct cushim_library cushim_library;

/// Pieces of device code, and how to link them. It keeps copies of all that it is given.
typedef struct cushim_linker cushim_linker;

/// Physical memory at an address of a reservation. It keeps both alive.
typedef struct cushim_mapping cushim_mapping;

/// An image that has been loaded into a context. Its kernels and variables keep it loaded.
typedef struct cushim_module cushim_module;

/// A list of strings.
typedef struct cushim_names cushim_names;

/// Device memory with no address. It lasts until it, its mappings and its file descriptors are all gone.
typedef struct cushim_physical_memory cushim_physical_memory;

/// A cache of device memory that streams allocate from and free to without waiting.
typedef struct cushim_pool cushim_pool;

/// CUDA C++ source, and how to compile it. It keeps copies of all that it is given.
typedef struct cushim_program cushim_program;

/// A range of device addresses, into which physical memory is mapped. It costs no memory.
typedef struct cushim_reservation cushim_reservation;

/// A queue of GPU work that runs in order.
typedef struct cushim_stream cushim_stream;

/// A `CUtensorMap`, to pass to a kernel by value. It holds the tensor's address, and keeps nothing
/// alive. It is no handle: cuda_shim_macros.h defines it as 128 bytes, which need no freeing.
typedef struct cushim_tensor_map cushim_tensor_map;

/// A device's UUID.
typedef struct cushim_uuid {
    /// In the order in which they are printed.
    uint8_t bytes[16];
} cushim_uuid;

/// What `cushim_device_primary_context_state` gives.
typedef struct cushim_context_state {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// 1 if the context exists now, else 0.
    uint32_t active;
    /// The `CUctx_flags` that it has, or will be created with.
    uint32_t flags;
} cushim_context_state;

/// How to create a stream.
typedef struct cushim_stream_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Within `cushim_context_priority_range`. Lower numbers are more urgent.
    int32_t priority;
    /// Nonzero orders the stream's work with the legacy default stream's, as `cudaStreamCreate` does.
    uint32_t blocking;
} cushim_stream_options;

/// Receives a stream's status. After a failure, `cushim_error_message` has its text.
typedef void (*cushim_callback)(int status, void *user_data);

/// Work for the host that a stream or a graph runs.
typedef void (*cushim_host_function)(void *user_data);

/// Lets go of data that the library no longer needs. It may run on any thread.
typedef void (*cushim_release)(void *user_data);

/// How to create an event.
typedef struct cushim_event_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero keeps the time of each record, which makes recording several times dearer.
    uint32_t timing;
    /// Nonzero makes `cushim_event_synchronize` sleep instead of spinning.
    uint32_t blocking_sync;
    /// Nonzero allows `cushim_event_export_ipc`. Such an event can't keep time.
    uint32_t interprocess;
} cushim_event_options;

/// How to allocate pinned memory.
typedef struct cushim_pinned_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero pins the memory for every context.
    uint32_t portable;
    /// Nonzero gives uncached memory, for data that the host only writes.
    uint32_t write_combined;
    /// Nonzero leaves the memory with whatever it held before, which saves writing all of it once.
    uint32_t unzeroed;
} cushim_pinned_options;

/// Where memory lives.
typedef struct cushim_location {
    /// A `CUSHIM_MEMORY_*`.
    int kind;
    /// The device that allocated or pinned it, or `CUSHIM_CPU` for plain host memory.
    int device;
} cushim_location;

/// The shape of a 2D copy, in bytes.
typedef struct cushim_rectangle {
    /// The bytes to copy from each row.
    size_t width;
    /// The number of rows.
    size_t height;
    /// From the start of one row of the destination to the next.
    size_t to_pitch;
    /// From the start of one row of the source to the next.
    size_t from_pitch;
} cushim_rectangle;

/// Names a buffer to another process, for as long as the buffer lives. Send it as bytes.
typedef struct cushim_ipc_memory {
    /// Of no meaning to the caller.
    uint64_t opaque[10];
} cushim_ipc_memory;

/// Names an event to another process, for as long as the event lives. Send it as bytes.
typedef struct cushim_ipc_event {
    /// Of no meaning to the caller.
    uint64_t opaque[8];
} cushim_ipc_event;

/// What `cushim_pointer_info_of` gives.
typedef struct cushim_pointer_info {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// 1 if the CPU may touch this kind of memory, else 0.
    uint32_t is_host_accessible;
    /// The address that was asked about.
    const void *address;
    /// The kind of memory, and its device.
    cushim_location location;
    /// The start of the allocation, or of the reserved range of virtual memory. Null if not CUDA's.
    void *base;
    /// The bytes from `base` to the allocation's end.
    size_t size;
    /// The address that the host uses, or null.
    void *host_ptr;
    /// The address that kernels use, or null if this is not CUDA memory.
    void *device_ptr;
} cushim_pointer_info;

/// What `cushim_pool_usage` gives, in bytes.
typedef struct cushim_pool_usage_info {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Zero.
    uint32_t padding;
    /// Held by buffers.
    uint64_t used;
    /// The most that buffers have held.
    uint64_t used_peak;
    /// Taken from the device, used or not.
    uint64_t reserved;
    /// The most that has been taken from the device.
    uint64_t reserved_peak;
} cushim_pool_usage_info;

/// How to create a pool.
typedef struct cushim_pool_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero allows `cushim_pool_export_fd`.
    uint32_t shareable;
} cushim_pool_options;

/// Names a pool's buffer to a process that has imported the pool, for as long as the buffer lives. Send
/// it as bytes.
typedef struct cushim_ipc_pool_memory {
    /// Of no meaning to the caller.
    uint64_t opaque[10];
} cushim_ipc_pool_memory;

/// How to reserve addresses.
typedef struct cushim_reservation_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Zero.
    uint32_t padding;
    /// Starts the range at a multiple of this power of two, if that is more than the granularity.
    size_t alignment;
    /// Nonzero asks for the range to start here. The driver may put it elsewhere.
    uint64_t address_hint;
} cushim_reservation_options;

/// How to create physical memory.
typedef struct cushim_physical_memory_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero allows `cushim_physical_memory_export_fd`.
    uint32_t shareable;
} cushim_physical_memory_options;

/// One compilation of a module, for one target.
typedef struct cushim_image_entry_info {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// A `CUSHIM_CODE_*`.
    int code;
    /// As nvcc spells it, such as "sm_90a" or "compute_80". Empty if unknown.
    char target[16];
    /// The target's major version, or 0 if unknown.
    int major;
    /// The target's minor version.
    int minor;
    /// The major version of the PTX language, or 0 for other code.
    int ptx_major;
    /// The minor version of the PTX language.
    int ptx_minor;
    /// 1 if it is stored compressed, and so only its header has been read, else 0.
    uint32_t is_compressed;
} cushim_image_entry_info;

/// How the driver compiles an image's PTX. They change nothing in machine code that is there already.
typedef struct cushim_load_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero uses `optimization_level`, even if that is 0.
    uint32_t has_optimization_level;
    /// Unless 0, a level in place of the default and highest, 4.
    uint32_t optimization_level;
    /// Unless 0, the most registers for a thread, which the compiler keeps within the GPU's range.
    uint32_t max_registers;
    /// Unless 0, the first value of `__launch_bounds__`, for every kernel. It needs a CUDA 12.4
    /// driver, as the next two do.
    uint32_t max_threads_per_block;
    /// Unless 0, the second value. It is a hint that counts only with the first, and without
    /// `max_registers`.
    uint32_t min_blocks_per_multiprocessor;
    /// Nonzero applies those three limits even to kernels that state their own.
    uint32_t override_directives;
    /// Nonzero keeps the PTX's debug information, for cuda-gdb.
    uint32_t debug_info;
    /// Nonzero keeps line numbers, for profilers and compute-sanitizer.
    uint32_t line_info;
} cushim_load_options;

/// A size in three dimensions. One that is not used is 1.
typedef struct cushim_dim3 {
    /// The width.
    uint32_t x;
    /// The height.
    uint32_t y;
    /// The depth.
    uint32_t z;
} cushim_dim3;

/// What goes between `<<<` and `>>>`, less the stream. It will never grow.
typedef struct cushim_launch_config {
    /// The blocks in the grid.
    cushim_dim3 grid;
    /// The threads in a block.
    cushim_dim3 block;
    /// The bytes of dynamic shared memory for each block.
    uint32_t shared_bytes;
} cushim_launch_config;

/// The less common ways to launch.
typedef struct cushim_launch_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero makes all blocks resident at once, so that the kernel can synchronise its grid.
    uint32_t cooperative;
    /// Nonzero lets the kernel start before the one ahead of it has finished. Only a kernel that
    /// calls `cudaGridDependencySynchronize` before it reads that one's results is correct so.
    uint32_t dependent;
    /// Unless all zero, groups the blocks into clusters of this shape, which must divide the grid.
    cushim_dim3 cluster;
    /// Nonzero uses `priority`, even if that is 0.
    uint32_t has_priority;
    /// Unless 0, a priority in place of the stream's. The driver clamps it to the context's range.
    int32_t priority;
} cushim_launch_options;

/// A tensor in global memory. Dimension 0 is the innermost, so a row-major matrix has the sizes
/// `{columns, rows}`. It will never grow.
typedef struct cushim_tensor_layout {
    /// A `CUSHIM_TENSOR_ELEMENT_*`.
    int element;
    /// The elements along each dimension.
    const uint64_t *sizes;
    /// How many dimensions there are, from 1 to 5.
    size_t size_count;
    /// The bytes from one index to the next, for each dimension after the first.
    const uint64_t *strides;
    /// One less than `size_count`, or zero for a tensor with no gaps.
    size_t stride_count;
} cushim_tensor_layout;

/// The less common parts of a tensor map.
typedef struct cushim_tensor_map_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// A `CUSHIM_SWIZZLE_*`. A row of the tile must fit its span.
    int swizzle;
    /// A `CUSHIM_INTERLEAVE_*`. An interleaved tensor's strides must be given.
    int interleave;
    /// A `CUSHIM_L2_PROMOTION_*`.
    int l2_promotion;
    /// Nonzero makes floating-point elements outside the tensor read as a NaN, in place of zero.
    uint32_t nan_fill;
    /// Takes every nth element along each dimension, from 1 to 8. Give one for each dimension and
    /// leave the rest zero, or leave all zero to take every element.
    uint32_t element_strides[5];
} cushim_tensor_map_options;

/// What an im2col load gathers from a tensor whose dimensions are channels, then 1 to 3 spatial
/// ones, then images. It will never grow.
typedef struct cushim_im2col_box {
    /// For each spatial dimension, the offset from the tensor's start to the box's.
    const int32_t *lower_corner;
    /// For each spatial dimension, the offset from the tensor's end to the box's.
    const int32_t *upper_corner;
    /// How many offsets each corner has.
    size_t offset_count;
    /// The channels that are loaded of each pixel.
    uint32_t channels;
    /// The pixels that are loaded at once.
    uint32_t pixels;
} cushim_im2col_box;

/// How to instantiate a graph.
typedef struct cushim_instantiate_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero makes each launch first free what the one before allocated and left. A graph needs this to
    /// be launched twice if a buffer that was allocated in its capture outlived the capture.
    uint32_t auto_free_on_launch;
    /// Nonzero runs each kernel with the priority that it was captured with, and not with that of the
    /// stream which launches the graph.
    uint32_t use_node_priority;
    /// Nonzero lets kernels launch the graph, after `cushim_graph_exec_upload`. It may hold only kernels,
    /// copies, fills and child graphs.
    uint32_t device_launch;
} cushim_instantiate_options;

/// How to create a batch.
typedef struct cushim_batch_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Who patches the arguments and grids of launches: a `CUSHIM_PATCHING_*`.
    int patching;
    /// How many of the sequences most recently submitted to remember. Zero means 16.
    size_t sequences;
    /// How many keys of library steps to remember. Zero means 1024.
    size_t keys;
} cushim_batch_options;

/// What a batch has done. Each submission with work in it adds to one of the first four counts.
typedef struct cushim_batch_stats_info {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Zero.
    uint32_t padding;
    /// Submissions that replayed a graph, patched or not.
    uint64_t hits;
    /// Submissions that built a graph for a sequence that had repeated.
    uint64_t builds;
    /// Submissions that built a graph again: for a change that could not be patched, or to let the
    /// device patch it.
    uint64_t rebuilds;
    /// Submissions that went out as plain launches.
    uint64_t plain;
    /// Nodes that were patched.
    uint64_t patched_nodes;
    /// Those of them that the device patched.
    uint64_t device_patched_nodes;
    /// Times that a library step's function was captured.
    uint64_t captures;
    /// Launches of `plain` submissions that went out together, over a graph that is reused.
    uint64_t chained_launches;
} cushim_batch_stats_info;

/// Queues a library step's work. It returns 0, or a status of its own, which fails the step with
/// `CUSHIM_ERROR_STEP_FAILED` and is in the error's text. It must not throw or `longjmp`.
typedef int (*cushim_step_function)(void *user_data);

/// How to see a buffer's bytes as a row-major tensor.
typedef struct cushim_dlpack_layout {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// The elements' type: a `CUSHIM_DLPACK_*`, or any other `DLDataTypeCode`.
    uint8_t code;
    /// The width of one lane.
    uint8_t bits;
    /// Unless 0 or 1, each element is a vector of this many.
    uint16_t lanes;
    /// The length of `shape`, which is 0 for a scalar.
    size_t ndim;
    /// The extent of each dimension.
    const int64_t *shape;
    /// Nonzero tells the consumer not to write. The tensor of a read-only buffer always does.
    uint32_t read_only;
    /// Nonzero covers only a part of the buffer, even if `byte_offset` is 0.
    uint32_t has_byte_offset;
    /// Unless 0, the tensor covers the part of the buffer that starts here, and not all of it.
    size_t byte_offset;
} cushim_dlpack_layout;

/// The `length` values that follow the first `offset` of a buffer, and which of them are null.
typedef struct cushim_arrow_array {
    /// Set by the caller, as `CUSHIM_INIT` does.
    uint32_t struct_size;
    /// Nonzero says that `null_count` is known, even if it is 0.
    uint32_t has_null_count;
    /// Arrow's format string for the values, such as "i" or "tsu:UTC".
    const char *format;
    /// The values, with the `offset` that come before the array's first.
    cushim_buffer *values;
    /// Bit `offset + i`, counted from each byte's lowest, is 0 if value `i` is null. With no
    /// bitmap, none is.
    cushim_buffer *validity;
    /// The values, and the bits of `validity`, to skip.
    size_t offset;
    /// The number of values.
    size_t length;
    /// Unless 0, how many are null.
    size_t null_count;
} cushim_arrow_array;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/* =================================================================================================
 * The library and the driver.
 */

/// The version of the library that is running, in the form of `CUSHIM_VERSION`.
uint32_t cushim_version(void);

/// Loads and initialises the driver. Calls that need it do this themselves. A child that is forked
/// afterwards can't use CUDA.
int cushim_init(void);

/// The newest CUDA version that the driver supports, as `1000 * major + 10 * minor`. This loads
/// the driver but does not initialise it, so it is harmless before a fork.
int cushim_driver_version(uint32_t *out);

/// The address of a driver function, for calls that the shim does not wrap.
///
/// An exported name ("cuMemAlloc_v2") gives that symbol. A plain name ("cuMemAlloc") gives what
/// CUDA 13's cuda.h means by it, and "cuMemAlloc_v1" the unversioned symbol that it replaced.
/// CUDA 12's cuda.h means other symbols by some names, so with a cuda.h use CUSHIM_DRIVER_SYMBOL.
int cushim_driver_symbol(const char *name, void **out);

/// The address of the driver's symbol that is exported as exactly `name`, such as "cuCtxCreate_v2".
/// CUSHIM_DRIVER_SYMBOL takes the name and the type from your cuda.h.
int cushim_driver_symbol_exact(const char *name, void **out);

/* =================================================================================================
 * Errors.
 */

/// The text of this thread's latest failure: the function, the cause, the cure where one is known,
/// and what the driver's log says. It is empty before the first, and a success leaves it alone.
/// The pointer lasts until the thread's next failure; in a thread's destructors, ask again.
const char *cushim_error_message(void);

/// The status of this thread's latest failure, or zero before the first.
int cushim_error_code(void);

/// Whether this thread's latest failure has lost the process its GPU for good, as a kernel fault does.
bool cushim_error_is_fatal(void);

/// Makes `status` and `message` this thread's latest failure, and returns `status`.
int cushim_error_set(int status, const char *message);

/// Returns the `CUresult` of your own driver call, and explains a failure as the shim's own are.
/// In a forked child it returns `CUSHIM_ERROR_FORKED` for one.
int cushim_check_driver(int status);

/// Returns the `cudaError_t` of your own runtime call, and explains a failure likewise.
int cushim_check_runtime(int status);

/// Explains the `nvrtcResult` of your own NVRTC call. A failure gives `CUSHIM_ERROR_NVRTC`, since
/// its own number would be taken for the driver's.
int cushim_check_nvrtc(int status);

/// Explains the `nvJitLinkResult` of your own call. A failure gives `CUSHIM_ERROR_NVJITLINK`.
int cushim_check_nvjitlink(int status);

/// A status's constant, such as "CUDA_ERROR_OUT_OF_MEMORY", or "unknown status". It needs no driver.
const char *cushim_status_name(int status);

/* =================================================================================================
 * Devices, which are numbered from 0.
 */

/// How many devices this process can see. A machine with none gives an error that says why.
int cushim_device_count(int *out);

/// The product name, into `capacity` bytes. `CUSHIM_DEVICE_TEXT_SIZE` is always enough.
int cushim_device_name(int device, size_t capacity, char *out);

/// The PCI address, as "domain:bus:device.function", into `capacity` bytes.
int cushim_device_pci_bus_id(int device, size_t capacity, char *out);

/// The UUID; under MIG, the instance's.
int cushim_device_uuid(int device, cushim_uuid *out);

/// The compute capability.
int cushim_device_compute_capability(int device, int *major, int *minor);

/// Any `CUdevice_attribute`.
int cushim_device_attribute(int device, int attribute, int *out);

/// Whether the device has a `CUSHIM_FEATURE_*`.
int cushim_device_supports(int device, int feature, bool *out);

/// Whether the device's kernels can be given access to `peer`'s memory.
int cushim_device_can_access_peer(int device, int peer, bool *out);

/// The device's memory, in bytes.
int cushim_device_total_memory(int device, size_t *out);

/// The memory that is free now, in bytes. This is slow unless the primary context is held.
int cushim_device_free_memory(int device, size_t *out);

/// Gives back the memory that the device keeps for graphs' allocations, and that none is using.
int cushim_device_trim_graph_memory(int device);

/// Retains the primary context, without making it current.
int cushim_device_primary_context(int device, cushim_context **out);

/// Whether the primary context exists, and its flags.
int cushim_device_primary_context_state(int device, cushim_context_state *out);

/// Sets the primary context's `CUctx_flags`, for every library in the process.
int cushim_device_set_primary_context_flags(int device, uint32_t flags);

/// Lets pending work finish, then destroys everything in the primary context, other libraries'
/// objects too. Older shim objects then give `CUSHIM_ERROR_RESET`, and are destroyed harmlessly.
/// No other thread may use the context meanwhile, and its pinned and managed memory is unmapped.
int cushim_device_reset(int device);

/* =================================================================================================
 * Contexts.
 */

/// Borrows a context that other code made. A primary one is retained; any other must outlive the
/// result and every object made from it.
int cushim_context_borrow(struct CUctx_st *raw, cushim_context **out);

/// Another reference to the same context, to be destroyed separately.
int cushim_context_clone(const cushim_context *context, cushim_context **out);

/// Frees this reference. The context is released with the last reference and the last object.
int cushim_context_destroy(cushim_context *context);

/// The `CUcontext`.
struct CUctx_st *cushim_context_raw(const cushim_context *context);

/// The device that the context is on, or -1 for null.
int cushim_context_device(const cushim_context *context);

/// Whether both are the same context, with no reset between them.
bool cushim_context_equals(const cushim_context *context,
                           const cushim_context *other);

/// Makes this the calling thread's current context, in place of the one that was. The shim's own
/// calls don't need this; raw calls and other libraries do.
int cushim_context_bind(const cushim_context *context);

/// Makes this the calling thread's current context until `cushim_context_guard_pop`.
int cushim_context_push(const cushim_context *context, cushim_context_guard **out);

/// Restores the earlier context and frees the guard. Null succeeds. On any thread but the one that
/// pushed, it is refused and the guard is kept.
int cushim_context_guard_pop(cushim_context_guard *guard);

/// Whether this is the calling thread's current context.
int cushim_context_is_current(const cushim_context *context, bool *out);

/// Waits for all work in the context. This invalidates any capture in it.
int cushim_context_synchronize(const cushim_context *context);

/// The priorities that a stream may have. The most urgent is the lowest number.
int cushim_context_priority_range(const cushim_context *context,
                                  int *most_urgent,
                                  int *least_urgent);

/// Any `CUlimit` of the context, such as 0 for its kernels' stack size.
int cushim_context_limit(const cushim_context *context, int limit, size_t *out);

/// Sets a `CUlimit` for every library in the context, and gives what it has become: the driver may round or
/// clamp the value. It may wait for all the context's work. A graph that was instantiated with a larger
/// stack size must not be launched after that is lowered.
int cushim_context_set_limit(const cushim_context *context,
                             int limit,
                             size_t value,
                             size_t *out);

/// Lets this context's kernels reach `peer`'s memory. Doing so twice is no error. Pool memory
/// follows `cushim_pool_set_access` instead.
int cushim_context_enable_peer_access(const cushim_context *context,
                                      const cushim_context *peer);

/// Undoes `cushim_context_enable_peer_access`.
int cushim_context_disable_peer_access(const cushim_context *context,
                                       const cushim_context *peer);

/* =================================================================================================
 * Streams.
 */

/// Creates a stream that has no implicit order with the legacy default stream.
int cushim_stream_create(const cushim_context *context, cushim_stream **out);

/// Creates a stream. A priority out of range is refused, where the driver would change it.
int cushim_stream_with_options(const cushim_context *context,
                               const cushim_stream_options *options,
                               cushim_stream **out);

/// Another reference to the same stream, which lasts until the last is destroyed. Destroy the others
/// before `cushim_stream_into_raw`.
int cushim_stream_clone(const cushim_stream *stream,
                        cushim_stream **out);

/// The context's legacy default stream, which waits for and holds up all blocking streams.
int cushim_stream_legacy(const cushim_context *context, cushim_stream **out);

/// The context's default stream for whichever thread makes each call.
int cushim_stream_per_thread(const cushim_context *context, cushim_stream **out);

/// Borrows a stream that outlives the result and the pool buffers allocated on it. Null and the
/// two default handles mean the default streams of the context that is current now.
///
/// A stream of a green context is in that one's primary context. The green context also outlives the
/// graphs captured on the stream, and the batches submitted to it.
int cushim_stream_borrow(struct CUstream_st *raw,
                         cushim_stream **out);

/// Adopts a stream, which nobody else then destroys.
int cushim_stream_adopt(struct CUstream_st *raw, cushim_stream **out);

/// Frees the object and gives up the `CUstream`, which the caller then destroys. It is valid
/// while the context in `out` is held.
int cushim_stream_into_raw(cushim_stream *stream,
                           struct CUstream_st **raw,
                           cushim_context **out);

/// Destroys the stream without waiting: work that is already queued still runs.
int cushim_stream_destroy(cushim_stream *stream);

/// The `CUstream`, which is also a `cudaStream_t`.
struct CUstream_st *cushim_stream_raw(const cushim_stream *stream);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_stream_context(const cushim_stream *stream);

/// The `CUstream_flags` that the stream was created with.
int cushim_stream_flags(const cushim_stream *stream, uint32_t *out);

/// The stream's priority. Lower numbers are more urgent.
int cushim_stream_priority(const cushim_stream *stream, int *out);

/// Whether all work queued so far has finished. Hot.
int cushim_stream_query(const cushim_stream *stream, bool *out);

/// Waits for all work queued so far.
int cushim_stream_synchronize(const cushim_stream *stream);

/// Waits at most `nanoseconds` for the stream to have no work left, and tells whether it has none.
int cushim_stream_synchronize_timeout(const cushim_stream *stream,
                                      uint64_t nanoseconds,
                                      bool *out);

/// Makes later work on the stream wait for `event`'s latest record, without blocking the host. Hot.
int cushim_stream_wait(const cushim_stream *stream, const cushim_event *event);

/// `cushim_stream_wait` for an event that is recorded outside the stream's capture, and outlives its
/// graph. Each launch then waits for the event's latest record at that time. With no capture it is a
/// plain wait.
int cushim_stream_wait_external(const cushim_stream *stream,
                                const cushim_event *event);

/// Creates a stream that starts after the work now queued on `stream`. It has the same priority and
/// green context, and joins that stream's capture, if there is one.
int cushim_stream_fork(const cushim_stream *stream, cushim_stream **out);

/// Makes later work on `stream` wait for the work now queued on `other`, which may be of any context,
/// without blocking the host. It creates an event each time; a barrier keeps its own.
int cushim_stream_join(const cushim_stream *stream,
                       const cushim_stream *other);

/* =================================================================================================
 * Fan-in and fan-out between streams.
 */

/// A barrier for streams of any context. Its own stream is in `context`.
int cushim_barrier_create(const cushim_context *context, cushim_barrier **out);

/// Destroys the barrier. The waits that it has queued still hold.
int cushim_barrier_destroy(cushim_barrier *barrier);

/// Makes later work on each of `consumers` wait for the work now queued on all of `streams`, and
/// for the latest record of all of `events`, without blocking the host.
///
/// N producers and M consumers cost at most 2N + M + 1 driver calls, and the consumers don't wait
/// for one another. A use with several of each also waits for the producers of earlier such uses,
/// so give unrelated pipelines, and captures, a barrier each.
int cushim_barrier_wait(cushim_barrier *barrier,
                        cushim_stream *const *consumers,
                        size_t consumer_count,
                        cushim_stream *const *streams,
                        size_t stream_count,
                        cushim_event *const *events,
                        size_t event_count);

/* =================================================================================================
 * Your own functions, run in a stream's order.
 */

/// Calls `callback` once the work queued so far has finished or faulted. Later work waits for it.
///
/// After a success it runs exactly once: on a driver thread, or before this returns if the GPU has
/// already faulted. After a failure it never runs; a capturing stream is refused, unharmed, and
/// takes a host function instead. It must not call CUDA, wait for anything that does, or throw. It may
/// destroy shim objects, which the next call that synchronises in the stream's context then releases.
int cushim_stream_add_callback(const cushim_stream *stream,
                               cushim_callback callback,
                               void *user_data);

/// Calls `function` once the work queued so far has finished. Later work waits for it. Unlike a callback
/// it can be captured, and then runs at every launch of the graph, for two executables perhaps at once.
/// It does not run after a fault.
///
/// `release`, which may be null, is called once when `function` can't run again. In a capture that is
/// some time after the graph, its executables and their launches are all gone. Both run on any thread, and
/// have a callback's limits. After a failure neither is called, and `user_data` is still yours.
int cushim_stream_add_host_function(const cushim_stream *stream,
                                    cushim_host_function function,
                                    cushim_release release,
                                    void *user_data);

/* =================================================================================================
 * Events.
 */

/// Creates the cheapest event: it orders work, and keeps no time.
int cushim_event_create(const cushim_context *context, cushim_event **out);

/// Creates an event.
int cushim_event_with_options(const cushim_context *context,
                              const cushim_event_options *options,
                              cushim_event **out);

/// Borrows a `CUevent` of `context` that other code made, and that outlives the result.
int cushim_event_borrow(const cushim_context *context,
                        struct CUevent_st *raw,
                        cushim_event **out);

/// Adopts a `CUevent` of `context`, which nobody else then destroys.
int cushim_event_adopt(const cushim_context *context,
                       struct CUevent_st *raw,
                       cushim_event **out);

/// Frees the object and gives up the `CUevent`, which the caller then destroys. It is valid
/// while the context in `out` is held.
int cushim_event_into_raw(cushim_event *event,
                          struct CUevent_st **raw,
                          cushim_context **out);

/// Destroys the event. Waits that are already queued still hold.
int cushim_event_destroy(cushim_event *event);

/// The `CUevent`, which is also a `cudaEvent_t`.
struct CUevent_st *cushim_event_raw(const cushim_event *event);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_event_context(const cushim_event *event);

/// Moves the event to the end of the work now queued on `stream`, of the same context. Hot.
int cushim_event_record(const cushim_event *event, const cushim_stream *stream);

/// `cushim_event_record` for waiters outside the stream's capture. Each launch of the graph then records
/// the event, which outlives the graph; a plain record only orders work within the capture. With no
/// capture it is a plain record.
int cushim_event_record_external(const cushim_event *event,
                                 const cushim_stream *stream);

/// Whether the work before the latest record has finished. It has if there is no record. Hot.
int cushim_event_query(const cushim_event *event, bool *out);

/// Waits for the work before the latest record.
int cushim_event_synchronize(const cushim_event *event);

/// Waits at most `nanoseconds` for the work before the latest record, and tells whether it finished.
int cushim_event_synchronize_timeout(const cushim_event *event,
                                     uint64_t nanoseconds,
                                     bool *out);

/// The milliseconds from `start` to `event`, negative if `event` came first. Both must keep time,
/// and have been reached.
int cushim_event_elapsed_ms_since(const cushim_event *event,
                                  const cushim_event *start,
                                  float *out);

/* =================================================================================================
 * Green contexts: parts of a device's multiprocessors, with streams of their own. They need
 * `CUSHIM_FEATURE_GREEN_CONTEXTS`. Their streams take the primary context's kernels, buffers, pools,
 * events and batches, and a reset of that context ends them too.
 */

/// Splits the device's multiprocessors into `count` separate parts, each with at least its number in
/// `sizes`. `context` is the device's primary one, and `out` has room for `count` objects.
///
/// The device splits in groups, of 8 on an H100, and each size is rounded up to whole groups. Parts
/// from two calls may overlap, and other streams still use every multiprocessor.
int cushim_green_context_split(const cushim_context *context,
                               const uint32_t *sizes,
                               size_t count,
                               cushim_green_context **out);

/// Another reference to the same green context, to be destroyed separately.
int cushim_green_context_clone(const cushim_green_context *green,
                               cushim_green_context **out);

/// Frees this reference. The green context lasts until the last reference and the last stream are gone.
int cushim_green_context_destroy(cushim_green_context *green);

/// Creates a stream whose kernels run on these multiprocessors.
int cushim_green_context_new_stream(const cushim_green_context *green,
                                    cushim_stream **out);

/// `cushim_green_context_new_stream` with options. Such a stream can't be a blocking one.
int cushim_green_context_new_stream_with(const cushim_green_context *green,
                                         const cushim_stream_options *options,
                                         cushim_stream **out);

/// How many multiprocessors it has.
uint32_t cushim_green_context_multiprocessors(const cushim_green_context *green);

/// The `CUgreenCtx`.
struct CUgreenCtx_st *cushim_green_context_raw(const cushim_green_context *green);

/// The primary context that it is a child of, which lasts as long as it does.
const cushim_context *cushim_green_context_context(const cushim_green_context *green);

/// A new reference to the green context that the stream was created on, by the shim or by other code.
/// For any other stream it succeeds, and gives null.
int cushim_stream_green_context(const cushim_stream *stream,
                                cushim_green_context **out);

/* =================================================================================================
 * Writing a word of memory in a stream's order, and making a stream wait for one. These need
 * `CUSHIM_FEATURE_STREAM_VALUES`, and can be captured. The word is aligned to its size, in device or
 * pinned memory, at the address that `cushim_buffer_ptr` gives. Until the work is done it stays
 * allocated, and the host reaches it only as an atomic.
 */

/// Queues a write of `value`, which others see only after all that the stream's earlier work wrote.
int cushim_stream_write_u32(const cushim_stream *stream,
                            uint32_t *word,
                            uint32_t value);

/// `cushim_stream_write_u32` for 64 bits.
int cushim_stream_write_u64(const cushim_stream *stream, uint64_t *word, uint64_t value);

/// Holds the stream's later work back until the word meets a `CUSHIM_CONDITION_*` with `value`.
///
/// The driver does not know who will write the word, and may put that work behind this wait. So let
/// the host or another device write it, or queue the write first.
int cushim_stream_wait_u32(const cushim_stream *stream,
                           const uint32_t *word,
                           int until,
                           uint32_t value);

/// `cushim_stream_wait_u32` for 64 bits.
int cushim_stream_wait_u64(const cushim_stream *stream,
                           const uint64_t *word,
                           int until,
                           uint64_t value);

/* =================================================================================================
 * Buffers. Sizes and offsets are in bytes, and zero bytes always succeed.
 */

/// Device memory with whatever it held before.
int cushim_buffer_device(const cushim_context *context,
                         size_t size,
                         cushim_buffer **out);

/// Device memory that holds a copy of `host`, made in `stream`'s order. Waits for the copy.
int cushim_buffer_from_slice(const cushim_stream *stream,
                             const void *host,
                             size_t size,
                             cushim_buffer **out);

/// Device memory for `height` rows of `width` bytes, each `*pitch` bytes after the last.
int cushim_buffer_pitched(const cushim_context *context,
                          size_t width,
                          size_t height,
                          size_t *pitch,
                          cushim_buffer **out);

/// Zeroed page-locked host memory, which asynchronous copies need in order not to block.
int cushim_buffer_pinned(const cushim_context *context,
                         size_t size,
                         cushim_buffer **out);

/// `cushim_buffer_pinned` with options.
int cushim_buffer_pinned_with(const cushim_context *context,
                              size_t size,
                              const cushim_pinned_options *options,
                              cushim_buffer **out);

/// Zeroed host memory that kernels use in place, through `cushim_buffer_ptr`.
int cushim_buffer_mapped(const cushim_context *context,
                         size_t size,
                         cushim_buffer **out);

/// Page-locks and maps your own host memory, which outlives the buffer, for every context.
/// `access` is `CUSHIM_ACCESS_READ_WRITE` or `CUSHIM_ACCESS_READ_ONLY`.
int cushim_buffer_register(const cushim_context *context,
                           void *host,
                           size_t size,
                           int access,
                           cushim_buffer **out);

/// Zeroed memory that both the host and kernels use, and that the driver moves between them.
int cushim_buffer_managed(const cushim_context *context,
                          size_t size,
                          cushim_buffer **out);

/// Destroys the buffer, and releases its memory unless that is borrowed.
int cushim_buffer_destroy(cushim_buffer *buffer);

/// The size in bytes.
size_t cushim_buffer_len(const cushim_buffer *buffer);

/// The address to give a kernel or a CUDA library, for every kind of buffer. Null for an empty one.
void *cushim_buffer_ptr(const cushim_buffer *buffer);

/// The address that the CPU uses. It is null for an empty buffer, and null with an error's text
/// for device memory and for memory from before a reset. Without concurrent managed access, touch
/// managed memory only while no library in the process has work on a GPU.
void *cushim_buffer_host_data(const cushim_buffer *buffer);

/// Where the memory lives.
cushim_location cushim_buffer_location(const cushim_buffer *buffer);

/// Whether copies and fills refuse to write the memory.
bool cushim_buffer_is_read_only(const cushim_buffer *buffer);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_buffer_context(const cushim_buffer *buffer);

/* =================================================================================================
 * Copies. Each runs in the stream's order. One without `_async` then waits; with it, both sides
 * must stay allocated and untouched by the host until the copy has finished, and plain host
 * memory may make it block.
 */

/// Copies between buffers of any two kinds, on any devices. Ranges that overlap are refused.
int cushim_stream_copy(const cushim_stream *stream,
                       const cushim_buffer *to,
                       size_t to_offset,
                       const cushim_buffer *from,
                       size_t from_offset,
                       size_t size);

/// Copies `size` bytes from `host` to `offset` in the buffer.
int cushim_buffer_upload(const cushim_buffer *buffer,
                         const cushim_stream *stream,
                         size_t offset,
                         const void *host,
                         size_t size);

/// Copies `size` bytes from `offset` in the buffer to `host`.
int cushim_buffer_download(const cushim_buffer *buffer,
                           const cushim_stream *stream,
                           size_t offset,
                           void *host,
                           size_t size);

/// Copies a rectangle between buffers of any two kinds. The offsets are those of its corner.
int cushim_stream_copy_2d(const cushim_stream *stream,
                          const cushim_buffer *to,
                          size_t to_offset,
                          const cushim_buffer *from,
                          size_t from_offset,
                          const cushim_rectangle *shape);

/// Copies a rectangle from the `host_size` bytes at `host` to `offset` in the buffer.
int cushim_buffer_upload_2d(const cushim_buffer *buffer,
                            const cushim_stream *stream,
                            size_t offset,
                            const void *host,
                            size_t host_size,
                            const cushim_rectangle *shape);

/// Copies a rectangle from `offset` in the buffer into the `host_size` bytes at `host`.
int cushim_buffer_download_2d(const cushim_buffer *buffer,
                              const cushim_stream *stream,
                              size_t offset,
                              void *host,
                              size_t host_size,
                              const cushim_rectangle *shape);

/// Copies from the host to a bare device or managed pointer. A host address as `to`, swapped
/// arguments, a freed pointer and a range past the end are refused, and nothing is written.
int cushim_stream_upload_raw(const cushim_stream *stream,
                             void *to,
                             const void *from,
                             size_t size);

/// Copies from a bare device or managed pointer to the host, with the checks of an upload.
int cushim_stream_download_raw(const cushim_stream *stream,
                               void *to,
                               const void *from,
                               size_t size);

/// Copies between bare pointers of any two kinds. Overlap and a range past the end of a CUDA
/// allocation are refused. Two host addresses are not, so prefer a directional call.
int cushim_stream_copy_raw(const cushim_stream *stream,
                           void *to,
                           const void *from,
                           size_t size);

/// Copies a rectangle between bare pointers of any two kinds, which point to its corners. It has
/// the checks of `cushim_stream_copy_raw`, and refuses a pitch that is less than the width.
int cushim_stream_copy_2d_raw(const cushim_stream *stream,
                              void *to,
                              const void *from,
                              const cushim_rectangle *shape);

/// `cushim_stream_copy` without the wait. Hot.
int cushim_stream_copy_async(const cushim_stream *stream,
                             const cushim_buffer *to,
                             size_t to_offset,
                             const cushim_buffer *from,
                             size_t from_offset,
                             size_t size);

/// `cushim_buffer_upload` without the wait. Hot.
int cushim_buffer_upload_async(const cushim_buffer *buffer,
                               const cushim_stream *stream,
                               size_t offset,
                               const void *host,
                               size_t size);

/// An upload to device or managed memory that does not wait for the GPU, whatever memory `host` is. That
/// has been read when this returns, since it is copied to pinned memory that the context keeps. Once 64 MiB
/// of a context's uploads are queued, it waits for this stream's earliest. In a capture, each launch of the
/// graph uploads what `host` holds now.
int cushim_buffer_upload_staged_async(const cushim_buffer *buffer,
                                      const cushim_stream *stream,
                                      size_t offset,
                                      const void *host,
                                      size_t size);

/// `cushim_buffer_download` without the wait. Hot.
int cushim_buffer_download_async(const cushim_buffer *buffer,
                                 const cushim_stream *stream,
                                 size_t offset,
                                 void *host,
                                 size_t size);

/// `cushim_stream_copy_2d` without the wait.
int cushim_stream_copy_2d_async(const cushim_stream *stream,
                                const cushim_buffer *to,
                                size_t to_offset,
                                const cushim_buffer *from,
                                size_t from_offset,
                                const cushim_rectangle *shape);

/// `cushim_buffer_upload_2d` without the wait.
int cushim_buffer_upload_2d_async(const cushim_buffer *buffer,
                                  const cushim_stream *stream,
                                  size_t offset,
                                  const void *host,
                                  size_t host_size,
                                  const cushim_rectangle *shape);

/// `cushim_buffer_download_2d` without the wait.
int cushim_buffer_download_2d_async(const cushim_buffer *buffer,
                                    const cushim_stream *stream,
                                    size_t offset,
                                    void *host,
                                    size_t host_size,
                                    const cushim_rectangle *shape);

/// `cushim_stream_upload_raw` without the wait.
int cushim_stream_upload_raw_async(const cushim_stream *stream,
                                   void *to,
                                   const void *from,
                                   size_t size);

/// `cushim_stream_download_raw` without the wait.
int cushim_stream_download_raw_async(const cushim_stream *stream,
                                     void *to,
                                     const void *from,
                                     size_t size);

/// `cushim_stream_copy_raw` without the wait.
int cushim_stream_copy_raw_async(const cushim_stream *stream,
                                 void *to,
                                 const void *from,
                                 size_t size);

/// `cushim_stream_copy_2d_raw` without the wait.
int cushim_stream_copy_2d_raw_async(const cushim_stream *stream,
                                    void *to,
                                    const void *from,
                                    const cushim_rectangle *shape);

/* =================================================================================================
 * Fills, which run in the stream's order as copies do.
 */

/// Sets `size` bytes at `offset` to `value`, and waits.
int cushim_stream_fill(const cushim_stream *stream,
                       const cushim_buffer *to,
                       size_t offset,
                       size_t size,
                       uint8_t value);

/// `cushim_stream_fill` without the wait. Hot.
int cushim_stream_fill_async(const cushim_stream *stream,
                             const cushim_buffer *to,
                             size_t offset,
                             size_t size,
                             uint8_t value);

/// Fills `size` bytes at `offset` with repeats of `pattern`, whose size divides `size`, and waits.
int cushim_stream_fill_pattern(const cushim_stream *stream,
                               const cushim_buffer *to,
                               size_t offset,
                               size_t size,
                               const void *pattern,
                               size_t pattern_size);

/// `cushim_stream_fill_pattern` without the wait. Hot if the pattern is a repeat of 1, 2 or 4 bytes
/// to which the address is aligned. Any other takes several driver calls.
int cushim_stream_fill_pattern_async(const cushim_stream *stream,
                                     const cushim_buffer *to,
                                     size_t offset,
                                     size_t size,
                                     const void *pattern,
                                     size_t pattern_size);

/// Fills `size` bytes at a bare pointer with repeats of `pattern`, whose size divides `size`, and
/// waits. Plain host memory, a freed pointer and a range past an allocation's end are refused.
int cushim_stream_fill_raw(const cushim_stream *stream,
                           void *to,
                           size_t size,
                           const void *pattern,
                           size_t pattern_size);

/// `cushim_stream_fill_raw` without the wait.
int cushim_stream_fill_raw_async(const cushim_stream *stream,
                                 void *to,
                                 size_t size,
                                 const void *pattern,
                                 size_t pattern_size);

/// `cushim_stream_fill_raw` for `height` rows of `width` bytes, which start `pitch` bytes apart.
/// The pattern's size divides `width`.
int cushim_stream_fill_2d_raw(const cushim_stream *stream,
                              void *to,
                              size_t pitch,
                              size_t width,
                              size_t height,
                              const void *pattern,
                              size_t pattern_size);

/// `cushim_stream_fill_2d_raw` without the wait.
int cushim_stream_fill_2d_raw_async(const cushim_stream *stream,
                                    void *to,
                                    size_t pitch,
                                    size_t width,
                                    size_t height,
                                    const void *pattern,
                                    size_t pattern_size);

/* =================================================================================================
 * Buffers over memory that other code allocated, and the way back.
 */

/// Borrows CUDA memory of any kind, which outlives the buffer and its work. Its location and
/// context are found from the pointer, and the range is checked. Plain host memory is refused. Mapped
/// memory may span mappings and reservations that lie side by side. Memory that a graph allocates can be
/// borrowed during its capture; if several devices are in use, its context must then be current.
int cushim_buffer_borrow(void *start,
                         size_t size,
                         cushim_buffer **out);

/// Adopts a whole allocation of `context` from a `CUSHIM_ALLOCATOR_*`, which nobody else then
/// releases. The kind and the range are checked. Pool memory is freed at once when the buffer is
/// destroyed, unless `cushim_buffer_free_on` gives it a stream.
int cushim_buffer_adopt(const cushim_context *context,
                        void *start,
                        size_t size,
                        int allocator,
                        cushim_buffer **out);

/// Frees the object and gives up the memory, which the caller then releases as
/// `cushim_buffer_allocator` said. It is valid while the context in `out` is held.
int cushim_buffer_into_raw(cushim_buffer *buffer, void **raw, cushim_context **out);

/// The `CUSHIM_ALLOCATOR_*` that the memory came from.
int cushim_buffer_allocator(const cushim_buffer *buffer);

/// Makes a borrowed buffer call `release` once, when it is destroyed. A buffer that owns its memory
/// or has such a function already is refused, and `release` is then never called.
int cushim_buffer_keep_alive(cushim_buffer *buffer, cushim_release release, void *user_data);

/// Makes copies and fills refuse to write the buffer from now on.
int cushim_buffer_into_read_only(cushim_buffer *buffer);

/* =================================================================================================
 * Sharing device memory and events with other processes on the same machine.
 */

/// A handle with which another process opens this device memory. Pool memory is refused. The buffer
/// must outlive every opening, and the processes order their work on it.
int cushim_buffer_export_ipc(const cushim_buffer *buffer, cushim_ipc_memory *out);

/// Opens another process's buffer, until the result is destroyed.
int cushim_buffer_open_ipc(const cushim_context *context,
                           const cushim_ipc_memory *handle,
                           cushim_buffer **out);

/// A handle with which another process opens this event, which was created `interprocess`.
int cushim_event_export_ipc(const cushim_event *event, cushim_ipc_event *out);

/// Opens another process's event, which outlives the result.
int cushim_event_open_ipc(const cushim_context *context,
                          const cushim_ipc_event *handle,
                          cushim_event **out);

/// Names `size` bytes, from `offset` on, of the allocation that the 64 `bytes` of a `CUipcMemHandle` or a
/// `cudaIpcMemHandle_t` name. Arrow's wire format has those bytes and the size, and no offset.
int cushim_ipc_memory_from_driver_bytes(const void *bytes,
                                        size_t offset,
                                        size_t size,
                                        cushim_ipc_memory *out);

/// Writes the driver's own 64 `bytes`, which name a whole allocation, and the buffer's offset in that. The
/// offset is zero unless the buffer was borrowed from within an allocation.
int cushim_ipc_memory_to_driver_bytes(const cushim_ipc_memory *handle,
                                      void *bytes,
                                      size_t *offset);

/// The size in bytes of the buffer that the handle names.
size_t cushim_ipc_memory_size(const cushim_ipc_memory *handle);

/// The event that the 64 `bytes` of a `CUipcEventHandle` or a `cudaIpcEventHandle_t` name.
int cushim_ipc_event_from_driver_bytes(const void *bytes, cushim_ipc_event *out);

/// Writes the driver's own 64 `bytes`.
int cushim_ipc_event_to_driver_bytes(const cushim_ipc_event *handle, void *bytes);

/* =================================================================================================
 * Hints for managed memory, and attaching it. A processor is a device's number, or `CUSHIM_CPU`.
 */

/// Gives the driver a `CUSHIM_ADVICE_*`. Advice that names no processor ignores `processor`.
int cushim_buffer_advise(const cushim_buffer *buffer,
                         size_t offset,
                         size_t size,
                         int advice,
                         int processor);

/// Queues a move of managed memory to where it is needed next, which spares page faults.
int cushim_stream_prefetch(const cushim_stream *stream,
                           const cushim_buffer *buffer,
                           size_t offset,
                           size_t size,
                           int processor);

/// Queues a change of whose work may use a whole managed allocation, to a `CUSHIM_ATTACHMENT_*`. No other
/// work may use it from then on. Without concurrent managed access, the host may then touch the memory
/// whenever that work is done, while other kernels run. A capturing stream is refused.
int cushim_stream_attach(const cushim_stream *stream,
                         const cushim_buffer *buffer,
                         int to);

/* =================================================================================================
 * What lies at an address.
 */

/// Asks about any address, which is not followed. Plain host memory is an answer, not an error;
/// null and freed pointers get the same answer.
int cushim_pointer_info_of(const void *address, cushim_pointer_info *out);

/// Whether kernels in `device`'s primary context may touch the memory at `info->address`.
int cushim_pointer_info_is_accessible_from(const cushim_pointer_info *info,
                                           int device,
                                           bool *out);

/// Retains the primary context of the device of `info->address`. Plain host memory has none.
int cushim_pointer_info_primary_context(const cushim_pointer_info *info,
                                        cushim_context **out);

/* =================================================================================================
 * Pools, which stream-ordered buffers come from.
 */

/// Creates a pool on the context's device.
int cushim_pool_create(const cushim_context *context, cushim_pool **out);

/// The default pool of the context's device, which other libraries share.
int cushim_pool_device_default(const cushim_context *context, cushim_pool **out);

/// Borrows a `CUmemoryPool` of `context` that other code made, and that outlives the result.
int cushim_pool_borrow(const cushim_context *context,
                       struct CUmemPoolHandle_st *raw,
                       cushim_pool **out);

/// Adopts a `CUmemoryPool` of `context`, which nobody else then destroys.
int cushim_pool_adopt(const cushim_context *context,
                      struct CUmemPoolHandle_st *raw,
                      cushim_pool **out);

/// Frees the object and gives up the `CUmemoryPool`, which the caller then destroys. It is valid
/// while the context in `out` is held.
int cushim_pool_into_raw(cushim_pool *pool,
                         struct CUmemPoolHandle_st **raw,
                         cushim_context **out);

/// Destroys the pool. Its buffers may outlive it.
int cushim_pool_destroy(cushim_pool *pool);

/// The `CUmemoryPool`, which is also a `cudaMemPool_t`.
struct CUmemPoolHandle_st *cushim_pool_raw(const cushim_pool *pool);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_pool_context(const cushim_pool *pool);

/// How many bytes the pool keeps at a synchronise. At first it keeps none, so a loop that
/// synchronises pays for a real allocation each time round.
int cushim_pool_release_threshold(const cushim_pool *pool, uint64_t *out);

/// Sets the release threshold. `UINT64_MAX` keeps everything.
int cushim_pool_set_release_threshold(const cushim_pool *pool, uint64_t bytes);

/// Gives unused memory back to the device, keeping at least `keep` bytes.
int cushim_pool_trim(const cushim_pool *pool, size_t keep);

/// How much memory the pool holds.
int cushim_pool_usage(const cushim_pool *pool, cushim_pool_usage_info *out);

/// Sets the `CUSHIM_ACCESS_*` that another device's kernels have to the pool's memory.
int cushim_pool_set_access(const cushim_pool *pool, int device, int access);

/* =================================================================================================
 * Sharing a pool, and buffers from it, with other processes on the same machine.
 */

/// `cushim_pool_create` with options.
int cushim_pool_with_options(const cushim_context *context,
                             const cushim_pool_options *options,
                             cushim_pool **out);

/// A new file descriptor, which you close, with which another process imports a pool that was created
/// `shareable`. It is closed on `exec`. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
int cushim_pool_export_fd(const cushim_pool *pool,
                          int *out);

/// Imports another process's pool. It serves `cushim_buffer_import_pooled`, and can't allocate, be trimmed
/// or tell its usage. The descriptor stays yours, and may be closed at once. A pool that is imported already
/// is refused. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
int cushim_pool_import_fd(const cushim_context *context,
                          int fd,
                          cushim_pool **out);

/// A handle with which another process imports this buffer, whose pool has been exported. The processes
/// order their work on the memory after its allocation, and every import is destroyed before this buffer
/// and its pool.
int cushim_buffer_export_pooled(const cushim_buffer *buffer,
                                cushim_ipc_pool_memory *out);

/// Imports another process's buffer from the import of its pool, which it keeps alive. Its work must have
/// finished when it is destroyed. A buffer that is imported already is refused.
int cushim_buffer_import_pooled(const cushim_pool *pool,
                                const cushim_ipc_pool_memory *handle,
                                cushim_buffer **out);

/* =================================================================================================
 * Buffers that are allocated in a stream's order, and freed in that order when they are destroyed, so
 * that neither waits for the GPU. Order work on other streams between those two points. A buffer of
 * the per-thread stream may be destroyed on any thread.
 */

/// Device memory from the device's current pool, with whatever it held before.
///
/// In a capture the memory is the graph's, which allocates it at each launch. If the buffer is destroyed
/// within the capture, the graph frees it too. Otherwise the buffer names what the latest launch allocated,
/// and destroying it frees that: it has no memory before the first launch, and a second launch needs
/// `auto_free_on_launch`.
int cushim_buffer_pooled(const cushim_stream *stream,
                         size_t size,
                         cushim_buffer **out);

/// `cushim_buffer_pooled` from a given pool, of the stream's context.
int cushim_buffer_pooled_in(const cushim_pool *pool,
                            const cushim_stream *stream,
                            size_t size,
                            cushim_buffer **out);

/// `cushim_buffer_pooled`, filled with zeros in the stream's order.
int cushim_buffer_zeros(const cushim_stream *stream,
                        size_t size,
                        cushim_buffer **out);

/// `cushim_buffer_zeros` from a given pool, of the stream's context.
int cushim_buffer_zeros_in(const cushim_pool *pool,
                           const cushim_stream *stream,
                           size_t size,
                           cushim_buffer **out);

/// `cushim_buffer_pooled`, holding a copy of `host` that is made as `cushim_buffer_upload_staged_async`
/// makes it. `host` has been read when this returns.
int cushim_buffer_from_slice_staged(const cushim_stream *stream,
                                    const void *host,
                                    size_t size,
                                    cushim_buffer **out);

/// `cushim_buffer_pooled`, holding a copy of the `size` bytes at `offset` in a buffer of any kind. They
/// must stay allocated and untouched by the host until the copy has finished.
int cushim_buffer_clone_async(const cushim_buffer *buffer,
                              const cushim_stream *stream,
                              size_t offset,
                              size_t size,
                              cushim_buffer **out);

/// Chooses the stream, of the buffer's context, in whose order a pool buffer is freed. All work on the
/// buffer must be ordered before the point of `stream` at which it is destroyed. The per-thread stream is
/// the calling thread's. A graph frees the buffer only if that stream is in the capture that allocated it.
int cushim_buffer_free_on(cushim_buffer *buffer,
                          const cushim_stream *stream);

/* =================================================================================================
 * Virtual memory: addresses and physical memory as separate objects, and the mappings between them.
 * They may be destroyed in any order, and go on working after a reset.
 */

/// The unit of virtual memory, in bytes. Sizes are rounded up to a multiple of it, and offsets must
/// be one.
int cushim_device_mapping_granularity(int device,
                                      size_t *out);

/// Reserves at least `size` bytes of addresses, for use by the context's device.
int cushim_reservation_create(const cushim_context *context,
                              size_t size,
                              cushim_reservation **out);

/// `cushim_reservation_create` with options.
int cushim_reservation_with_options(const cushim_context *context,
                                    size_t size,
                                    const cushim_reservation_options *options,
                                    cushim_reservation **out);

/// Borrows `size` bytes of addresses that other code reserved, and that outlive the result and its
/// mappings. Nobody else maps memory where the result does.
int cushim_reservation_borrow(const cushim_context *context,
                              void *start,
                              size_t size,
                              cushim_reservation **out);

/// Adopts a whole reservation of `size` bytes, which nobody else then frees.
int cushim_reservation_adopt(const cushim_context *context,
                             void *start,
                             size_t size,
                             cushim_reservation **out);

/// Frees the object and gives up the addresses, which the caller frees once their mappings are gone.
int cushim_reservation_into_raw(cushim_reservation *reservation,
                                void **raw,
                                cushim_context **out);

/// Destroys the reservation. If it has mappings, the last of them frees the addresses.
int cushim_reservation_destroy(cushim_reservation *reservation);

/// The first address.
void *cushim_reservation_ptr(const cushim_reservation *reservation);

/// The size in bytes: what was asked for, rounded up to the granularity.
size_t cushim_reservation_size(const cushim_reservation *reservation);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_reservation_context(const cushim_reservation *reservation);

/// At least `size` bytes on the context's device, with whatever they held before.
int cushim_physical_memory_create(const cushim_context *context,
                                  size_t size,
                                  cushim_physical_memory **out);

/// `cushim_physical_memory_create` with options.
int cushim_physical_memory_with_options(const cushim_context *context,
                                        size_t size,
                                        const cushim_physical_memory_options *options,
                                        cushim_physical_memory **out);

/// A new file descriptor, which you close, with which another process imports memory that was created
/// `shareable`. Send the size with it. It is closed on `exec`. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
int cushim_physical_memory_export_fd(const cushim_physical_memory *memory,
                                     int *out);

/// Imports another process's memory, which was created with `size` bytes. The descriptor stays yours, and
/// may be closed at once. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
int cushim_physical_memory_import_fd(const cushim_context *context,
                                     int fd,
                                     size_t size,
                                     cushim_physical_memory **out);

/// Borrows a `CUmemGenericAllocationHandle` of `size` bytes on the context's device, which other code
/// made, and which outlives the result.
int cushim_physical_memory_borrow(const cushim_context *context,
                                  uint64_t raw,
                                  size_t size,
                                  cushim_physical_memory **out);

/// Adopts a `CUmemGenericAllocationHandle`, which nobody else then releases.
int cushim_physical_memory_adopt(const cushim_context *context,
                                 uint64_t raw,
                                 size_t size,
                                 cushim_physical_memory **out);

/// Frees the object and gives up the handle, which the caller then releases.
int cushim_physical_memory_into_raw(cushim_physical_memory *memory,
                                    uint64_t *raw,
                                    cushim_context **out);

/// Destroys the object. Its mappings may outlive it.
int cushim_physical_memory_destroy(cushim_physical_memory *memory);

/// The `CUmemGenericAllocationHandle`.
uint64_t cushim_physical_memory_raw(const cushim_physical_memory *memory);

/// The size in bytes: what was asked for, rounded up to the granularity.
size_t cushim_physical_memory_size(const cushim_physical_memory *memory);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_physical_memory_context(const cushim_physical_memory *memory);

/// Maps all of `memory` at `offset` bytes into the range, and gives the reservation's device the
/// `CUSHIM_ACCESS_*` to it. The same memory may be mapped more than once.
int cushim_reservation_map(const cushim_reservation *reservation,
                           size_t offset,
                           const cushim_physical_memory *memory,
                           int access,
                           cushim_mapping **out);

/// Sets the `CUSHIM_ACCESS_*` that `device` has at this address. Work that needs more must have finished.
int cushim_mapping_set_access(const cushim_mapping *mapping,
                              int device,
                              int access);

/// Unmaps the memory. It does not wait, so work on the memory must have finished.
int cushim_mapping_destroy(cushim_mapping *mapping);

/// The first address, for kernels, the calls on bare pointers, and `cushim_buffer_borrow`.
void *cushim_mapping_ptr(const cushim_mapping *mapping);

/// How many bytes are mapped.
size_t cushim_mapping_size(const cushim_mapping *mapping);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_mapping_context(const cushim_mapping *mapping);

/* =================================================================================================
 * A buffer that grows without moving. Sizes are in bytes.
 */

/// An empty buffer that can grow to `max_size`. That takes addresses and no memory, so it may be far more
/// than the device has.
int cushim_growing_buffer_create(const cushim_context *context,
                                 size_t max_size,
                                 cushim_growing_buffer **out);

/// The bytes so far, for every call that takes a buffer. It lasts as long as `growing` does, follows its
/// size, and is not for you to destroy. Its address is the same at every size, zero too.
const cushim_buffer *cushim_growing_buffer_as_buffer(const cushim_growing_buffer *growing);

/// Sets the size, and maps memory if that is beyond the capacity. The bytes that remain keep their values,
/// new ones hold whatever they held before, and work that is running is not disturbed. After a failure
/// nothing has changed.
int cushim_growing_buffer_resize(cushim_growing_buffer *growing,
                                 size_t size);

/// Gives the memory beyond the size back, in the pieces that it came in. If there is such a piece, it first
/// waits for `stream`. Other streams' work on those pieces must have finished.
int cushim_growing_buffer_shrink_to_fit(cushim_growing_buffer *growing,
                                        const cushim_stream *stream);

/// Sets the `CUSHIM_ACCESS_*` that another device has to the bytes, those that are added later too.
int cushim_growing_buffer_set_access(cushim_growing_buffer *growing, int peer, int access);

/// How many bytes have memory behind them.
size_t cushim_growing_buffer_capacity(const cushim_growing_buffer *growing);

/// The greatest size that it can have.
size_t cushim_growing_buffer_max_len(const cushim_growing_buffer *growing);

/// Frees the object, and gives a buffer of its present size that owns the memory.
int cushim_growing_buffer_into_buffer(cushim_growing_buffer *growing,
                                      cushim_buffer **out);

/// Destroys the buffer. It does not wait, so work on the memory must have finished.
int cushim_growing_buffer_destroy(cushim_growing_buffer *growing);

/* =================================================================================================
 * Reading PTX, cubins, fatbins and Tile IR. None of this needs a driver.
 */

/// Recognises and checks an image. The bytes are not copied: keep them, unchanged, until the image
/// is destroyed.
int cushim_image_parse(const void *bytes, size_t size, cushim_image **out);

/// Frees the image.
int cushim_image_destroy(cushim_image *image);

/// The `CUSHIM_FORMAT_*` in which the image is stored.
int cushim_image_format(const cushim_image *image);

/// How many entries the image has. Only a fatbin can have several.
size_t cushim_image_entries(const cushim_image *image);

/// Describes an entry.
int cushim_image_entry(const cushim_image *image,
                       size_t index,
                       cushim_image_entry_info *out);

/// Gives 1 if an entry suits the GPU and driver, 0 if not, and -1 if only the driver can tell. The
/// arguments are those of `cushim_image_check`.
int cushim_image_entry_runs_on(const cushim_image *image,
                               size_t index,
                               int major,
                               int minor,
                               uint32_t driver_version,
                               int *out);

/// The kernels' names, as the driver knows them. Compressed entries and Tile IR add nothing.
int cushim_image_kernel_names(const cushim_image *image, cushim_names **out);

/// Gives `CUSHIM_ERROR_IMAGE_MISMATCH`, and how to rebuild, if the image can't run on a GPU of this
/// compute capability. `driver_version` is as `cushim_driver_version` gives it, or 0 for any.
int cushim_image_check(const cushim_image *image,
                       int major,
                       int minor,
                       uint32_t driver_version);

/* =================================================================================================
 * Compiling and linking at run time.
 */

/// Compiles CUDA C++ for the context's device, or takes it from the cache, and loads it. Messages
/// call it `kernel.cu`. A `cushim_program` has the options.
int cushim_jit_load(const cushim_context *context,
                    const char *source,
                    cushim_module **out);

/// Creates a program of `source`. Messages call it `name`, and `#include "..."` looks first in that
/// path's folder. The file itself is not read.
int cushim_program_create(const char *name, const char *source, cushim_program **out);

/// Frees the object.
int cushim_program_destroy(cushim_program *program);

/// Adds one of NVRTC's options, such as `--use_fast_math` or `-std=c++20`.
int cushim_program_option(cushim_program *program, const char *option);

/// Defines a macro.
int cushim_program_define(cushim_program *program, const char *name, const char *value);

/// Adds a folder to look for headers in. CUDA's own folders are found, and come last.
int cushim_program_include_dir(cushim_program *program, const char *path);

/// Gives the text of `#include "name"`, which wins over any file and any earlier text.
int cushim_program_header(cushim_program *program, const char *name, const char *source);

/// Compiles a kernel such as `reduce<float, 256>` or a variable such as `&tables::sines`, and lets
/// the module find it by that name.
int cushim_program_instantiate(cushim_program *program, const char *name);

/// Chooses between code to load and code to link, with a `CUSHIM_OUTPUT_*`.
int cushim_program_output(cushim_program *program, int output);

/// Keeps the cache under this folder, whatever the environment says.
int cushim_program_cache_dir(cushim_program *program, const char *path);

/// Bounds the cache, whatever the environment says. Zero turns it off.
int cushim_program_cache_limit(cushim_program *program, uint64_t bytes);

/// Compiles for the context's device, and loads the result.
int cushim_program_load(const cushim_program *program,
                        const cushim_context *context,
                        cushim_module **out);

/// Compiles machine code for the context's device, with all its features: `sm_90a` for an H100.
int cushim_program_compile_for(const cushim_program *program,
                               const cushim_context *context,
                               cushim_compiled **out);

/// Compiles a cubin for "sm_90", PTX for "compute_90", or LTO IR for "lto_90". It needs no driver.
int cushim_program_compile(const cushim_program *program,
                           const char *target,
                           cushim_compiled **out);

/// A linker with no inputs.
int cushim_linker_create(cushim_linker **out);

/// Frees the object.
int cushim_linker_destroy(cushim_linker *linker);

/// Adds a program that was compiled to be linked. Its instantiated names carry over.
int cushim_linker_add(cushim_linker *linker, const cushim_compiled *compiled);

/// Adds PTX, a relocatable cubin or fatbin, LTO IR, or an object or static library from nvcc.
/// Messages call it `name`.
int cushim_linker_add_image(cushim_linker *linker,
                            const char *name,
                            const void *image,
                            size_t size);

/// Adds one of nvJitLink's options. `-lto` is added for an input that has only LTO IR.
int cushim_linker_option(cushim_linker *linker, const char *option);

/// As `cushim_program_cache_dir`.
int cushim_linker_cache_dir(cushim_linker *linker, const char *path);

/// As `cushim_program_cache_limit`.
int cushim_linker_cache_limit(cushim_linker *linker, uint64_t bytes);

/// Links for the context's device, and loads the result.
int cushim_linker_load(const cushim_linker *linker,
                       const cushim_context *context,
                       cushim_module **out);

/// Links a cubin for the context's device.
int cushim_linker_link_for(const cushim_linker *linker,
                           const cushim_context *context,
                           cushim_compiled **out);

/// Links a cubin for a target such as "sm_90". It needs no driver.
int cushim_linker_link(const cushim_linker *linker,
                       const char *target,
                       cushim_compiled **out);

/// Frees the object, with its image and every string that it has given.
int cushim_compiled_destroy(cushim_compiled *compiled);

/// A cubin, PTX with a final NUL, or LTO IR.
int cushim_compiled_image(const cushim_compiled *compiled, const void **data, size_t *size);

/// The warnings and remarks, or an empty string. The cache keeps them too.
const char *cushim_compiled_log(const cushim_compiled *compiled);

/// What it was compiled for, such as "sm_90a".
const char *cushim_compiled_target(const cushim_compiled *compiled);

/// The mangled symbol of a name that was given to `cushim_program_instantiate`, or else null.
const char *cushim_compiled_symbol(const cushim_compiled *compiled, const char *name);

/// Whether it came from the cache, with no compiler run.
bool cushim_compiled_is_from_cache(const cushim_compiled *compiled);

/// Why it is not in the cache, or null if it is.
const char *cushim_compiled_why_not_cached(const cushim_compiled *compiled);

/// Loads it. The module finds kernels and variables by their instantiated names too.
int cushim_compiled_load(const cushim_compiled *compiled,
                         const cushim_context *context,
                         cushim_module **out);

/* =================================================================================================
 * Libraries. A library belongs to no context, and survives a reset. Each context that asks gets a
 * module of it, with kernels and variables of its own. Those keep the library loaded.
 */

/// Loads what `cushim_module_load` does, after the same checks. An image that runs on none of the
/// devices is refused here. One that runs on only some is refused when another asks for it.
int cushim_library_load(const void *image,
                        size_t size,
                        cushim_library **out);

/// `cushim_library_load` with options for the JIT compiler.
int cushim_library_load_with(const void *image,
                             size_t size,
                             const cushim_load_options *options,
                             cushim_library **out);

/// `cushim_library_load` from a file.
int cushim_library_load_file(const char *path, cushim_library **out);

/// `cushim_library_load_with` from a file.
int cushim_library_load_file_with(const char *path,
                                  const cushim_load_options *options,
                                  cushim_library **out);

/// Borrows a `CUlibrary` that other code loaded, and that outlives the result and all that is made
/// from it.
int cushim_library_borrow(struct CUlib_st *raw, cushim_library **out);

/// Adopts a `CUlibrary`, which nobody else then unloads.
int cushim_library_adopt(struct CUlib_st *raw, cushim_library **out);

/// Frees the object and gives up the `CUlibrary`, which the caller unloads once its modules, kernels
/// and variables are destroyed.
int cushim_library_into_raw(cushim_library *library,
                            struct CUlib_st **raw);

/// Frees the object. The library is unloaded once its modules, kernels and variables are destroyed too.
int cushim_library_destroy(cushim_library *library);

/// The `CUlibrary`, which is also a `cudaLibrary_t`.
struct CUlib_st *cushim_library_raw(const cushim_library *library);

/// The library's module in `context`, which is loaded there if this is its first use. Its `CUmodule`
/// is the library's to unload, even after `cushim_module_into_raw`.
int cushim_library_module(const cushim_library *library,
                          const cushim_context *context,
                          cushim_module **out);

/// `cushim_module_kernel` of the library's module in `context`.
int cushim_library_kernel(const cushim_library *library,
                          const cushim_context *context,
                          const char *name,
                          const size_t *arg_sizes,
                          size_t arg_count,
                          cushim_kernel **out);

/// `cushim_module_kernel_untyped` of the library's module in `context`.
int cushim_library_kernel_untyped(const cushim_library *library,
                                  const cushim_context *context,
                                  const char *name,
                                  cushim_kernel **out);

/// `cushim_module_global` of the library's module in `context`. A `__managed__` variable is one for
/// all contexts, and of any other each context has its own.
int cushim_library_global(const cushim_library *library,
                          const cushim_context *context,
                          const char *name,
                          size_t size,
                          cushim_buffer **out);

/* =================================================================================================
 * Modules.
 */

/// Loads PTX, a cubin, a fatbin or Tile IR. An image that is cut short, or holds no code for this
/// device, is refused here with the cause; a PTX error carries the compiler's log.
int cushim_module_load(const cushim_context *context,
                       const void *image,
                       size_t size,
                       cushim_module **out);

/// `cushim_module_load` from a file.
int cushim_module_load_file(const cushim_context *context,
                            const char *path,
                            cushim_module **out);

/// `cushim_module_load` with options for the JIT compiler.
int cushim_module_load_with(const cushim_context *context,
                            const void *image,
                            size_t size,
                            const cushim_load_options *options,
                            cushim_module **out);

/// `cushim_module_load_with` from a file.
int cushim_module_load_file_with(const cushim_context *context,
                                 const char *path,
                                 const cushim_load_options *options,
                                 cushim_module **out);

/// Borrows a `CUmodule` of `context` that other code made, and that outlives the result.
int cushim_module_borrow(const cushim_context *context,
                         struct CUmod_st *raw,
                         cushim_module **out);

/// Adopts a `CUmodule` of `context`, which nobody else then destroys.
int cushim_module_adopt(const cushim_context *context,
                        struct CUmod_st *raw,
                        cushim_module **out);

/// Frees the object and gives up the `CUmodule`, which the caller then destroys. It is valid
/// while the context in `out` is held.
int cushim_module_into_raw(cushim_module *module,
                           struct CUmod_st **raw,
                           cushim_context **out);

/// Frees the object. The module is unloaded once its kernels and variables are destroyed too.
int cushim_module_destroy(cushim_module *module);

/// The `CUmodule`.
struct CUmod_st *cushim_module_raw(const cushim_module *module);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_module_context(const cushim_module *module);

/// Looks a kernel up by its symbol, which is mangled unless it is `extern "C"`, and checks that it
/// takes `arg_count` arguments of these sizes in bytes. `CUSHIM_SIZES` writes both. A failed lookup
/// suggests near names.
int cushim_module_kernel(const cushim_module *module,
                         const char *name,
                         const size_t *arg_sizes,
                         size_t arg_count,
                         cushim_kernel **out);

/// `cushim_module_kernel` with no sizes declared. Launches still check the number of arguments on
/// a driver for CUDA 12.4 or newer; on an older one, batches refuse the kernel.
int cushim_module_kernel_untyped(const cushim_module *module,
                                 const char *name,
                                 cushim_kernel **out);

/// The symbols of the module's kernels, sorted.
int cushim_module_kernel_names(const cushim_module *module, cushim_names **out);

/// A `__device__`, `__constant__` or `__managed__` variable of exactly `size` bytes.
int cushim_module_global(const cushim_module *module,
                         const char *name,
                         size_t size,
                         cushim_buffer **out);

/* =================================================================================================
 * Lists of names.
 */

/// How many names there are.
size_t cushim_names_len(const cushim_names *names);

/// A name, which lasts as long as the list. Past the end, null with an error's text.
const char *cushim_names_get(const cushim_names *names, size_t index);

/// Frees the list.
int cushim_names_destroy(cushim_names *names);

/* =================================================================================================
 * Argument lists that are built at run time. A list holds copies of the values. Each launch
 * compares their number and sizes with the kernel's, and copies them, so the list can be changed
 * at once. Several threads may launch with one list while none changes it.
 */

/// An empty list.
int cushim_arguments_create(cushim_arguments **out);

/// Frees the list.
int cushim_arguments_destroy(cushim_arguments *arguments);

/// How many arguments there are.
size_t cushim_arguments_len(const cushim_arguments *arguments);

/// Removes all the arguments, and keeps their room, so that filling it again allocates nothing.
int cushim_arguments_clear(cushim_arguments *arguments);

/// Adds a copy of the `size` bytes at `value` as one argument. `CUSHIM_VALUE` writes both.
int cushim_arguments_push(cushim_arguments *arguments, const void *value, size_t size);

/// Replaces the argument at `index` with one of the same size.
int cushim_arguments_set(cushim_arguments *arguments,
                         size_t index,
                         const void *value,
                         size_t size);

/// `cushim_kernel_launch` with a list of arguments. Hot.
int cushim_kernel_launch_list(const cushim_kernel *kernel,
                              const cushim_stream *stream,
                              const cushim_launch_config *config,
                              const cushim_arguments *arguments);

/// `cushim_kernel_launch_with` with a list of arguments.
int cushim_kernel_launch_list_with(const cushim_kernel *kernel,
                                   const cushim_stream *stream,
                                   const cushim_launch_config *config,
                                   const cushim_launch_options *options,
                                   const cushim_arguments *arguments);

/// `cushim_batch_launch` with a list of arguments. Hot, and makes no driver call.
int cushim_batch_launch_list(cushim_batch *batch,
                             const cushim_kernel *kernel,
                             const cushim_launch_config *config,
                             const cushim_arguments *arguments);

/// `cushim_batch_launch_with` with a list of arguments.
int cushim_batch_launch_list_with(cushim_batch *batch,
                                  const cushim_kernel *kernel,
                                  const cushim_launch_config *config,
                                  const cushim_launch_options *options,
                                  const cushim_arguments *arguments);

/// `cushim_graph_exec_update_kernel` with a list of arguments.
int cushim_graph_exec_update_kernel_list(cushim_graph_exec *exec,
                                         struct CUgraphNode_st *node,
                                         const cushim_kernel *kernel,
                                         const cushim_launch_config *config,
                                         const cushim_arguments *arguments,
                                         int *out);

/* =================================================================================================
 * Kernels.
 */

/// Borrows a `CUfunction` or `cudaFunction_t` of `context`, which outlives the result and any
/// batch that it joins. For a program's own `__global__` function, see `CUSHIM_KERNEL_OF`.
/// `raw` may also be a `CUkernel` that was cast to a function, as the driver's launches allow.
int cushim_kernel_borrow(const cushim_context *context,
                         struct CUfunc_st *raw,
                         cushim_kernel **out);

/// Borrows a `CUkernel` or `cudaKernel_t`, and loads it into `context`. Its library outlives the
/// result and any batch that it joins.
int cushim_kernel_borrow_from_library(const cushim_context *context,
                                      struct CUkern_st *raw,
                                      cushim_kernel **out);

/// Another handle to the kernel, once it is known to take arguments of these sizes in bytes.
int cushim_kernel_declare(const cushim_kernel *kernel,
                          const size_t *arg_sizes,
                          size_t arg_count,
                          cushim_kernel **out);

/// Another handle to the kernel, to be destroyed separately.
int cushim_kernel_clone(const cushim_kernel *kernel, cushim_kernel **out);

/// Frees the handle.
int cushim_kernel_destroy(cushim_kernel *kernel);

/// The `CUfunction`, which is also a `cudaFunction_t`.
struct CUfunc_st *cushim_kernel_raw(const cushim_kernel *kernel);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_kernel_context(const cushim_kernel *kernel);

/// The kernel's symbol, which lasts as long as the handle.
const char *cushim_kernel_name(const cushim_kernel *kernel);

/// The size in bytes of each argument, in an array that lasts as long as the handle. A driver
/// before 12.4 can't tell: then `*arg_sizes` is null, and declared sizes are taken on trust.
int cushim_kernel_argument_sizes(const cushim_kernel *kernel,
                                 const size_t **arg_sizes,
                                 size_t *arg_count);

/// Any `CUfunction_attribute`.
int cushim_kernel_attribute(const cushim_kernel *kernel, int attribute, int *out);

/// Sets a `CUfunction_attribute`, for every handle to this kernel.
int cushim_kernel_set_attribute(const cushim_kernel *kernel, int attribute, int value);

/// Allows launches with up to `bytes` of dynamic shared memory, in place of 48 KiB.
int cushim_kernel_set_max_shared_bytes(const cushim_kernel *kernel, uint32_t bytes);

/// How many blocks of `block` threads one multiprocessor holds at once.
int cushim_kernel_max_active_blocks(const cushim_kernel *kernel,
                                    uint32_t block,
                                    uint32_t shared_bytes,
                                    uint32_t *out);

/// The block size that keeps the most threads resident, and the fewest blocks that fill the device.
int cushim_kernel_best_occupancy(const cushim_kernel *kernel,
                                 uint32_t shared_bytes,
                                 uint32_t *grid,
                                 uint32_t *block);

/// How many clusters of this launch the device holds at once, which is zero if none fits. Their shape
/// is that of `options`, or the one that the kernel requires.
int cushim_kernel_max_active_clusters(const cushim_kernel *kernel,
                                      const cushim_launch_config *config,
                                      const cushim_launch_options *options,
                                      uint32_t *out);

/// The most blocks that a cluster of this launch can have, which is zero if no block fits. It is above
/// 8 only with `CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED`.
int cushim_kernel_max_cluster_size(const cushim_kernel *kernel,
                                   const cushim_launch_config *config,
                                   uint32_t *out);

/// Sets the kernel's `CUSHIM_CACHE_CONFIG_*`, for every handle to it. It overrides the context's.
/// Later launches and batches follow it, but a graph that has been built does not.
int cushim_kernel_set_cache_config(const cushim_kernel *kernel, int config);

/// The `CUSHIM_CACHE_CONFIG_*` of kernels that have none of their own.
int cushim_context_cache_config(const cushim_context *context, int *out);

/// Sets the `CUSHIM_CACHE_CONFIG_*` of kernels that have none of their own. Batches follow it.
int cushim_context_set_cache_config(const cushim_context *context, int config);

/* =================================================================================================
 * Launches.
 */

/// Enough blocks of `block` threads to give each of `elements` a thread, and at least one. With
/// more than a grid can hold, the launch is refused.
cushim_launch_config cushim_launch_config_for_elements(uint64_t elements, uint32_t block);

/// Queues the kernel on `stream`. `args` has the address of each argument, none of them null;
/// `CUSHIM_ARGS` writes it and the count. The memory that the kernel uses must stay allocated until
/// it has finished. A refusal says which limit was passed. Hot.
int cushim_kernel_launch(const cushim_kernel *kernel,
                         const cushim_stream *stream,
                         const cushim_launch_config *config,
                         void *const *args,
                         size_t arg_count);

/// `cushim_kernel_launch` with options, for which the kernel must be written.
int cushim_kernel_launch_with(const cushim_kernel *kernel,
                              const cushim_stream *stream,
                              const cushim_launch_config *config,
                              const cushim_launch_options *options,
                              void *const *args,
                              size_t arg_count);

/* =================================================================================================
 * Tensor maps, which describe a tensor to the Tensor Memory Accelerator (TMA).
 */

/// Describes the tensor at `address`, to be moved in tiles with `tile[i]` elements along dimension
/// `i`. A refusal names the rule and the values.
int cushim_tensor_map_tiled(const cushim_context *context,
                            const void *address,
                            const cushim_tensor_layout *layout,
                            const uint32_t *tile,
                            size_t tile_count,
                            const cushim_tensor_map_options *options,
                            cushim_tensor_map *out);

/// Describes the tensor at `address`, to be gathered into the columns of a convolution. A refusal
/// names the rule and the values.
int cushim_tensor_map_im2col(const cushim_context *context,
                             const void *address,
                             const cushim_tensor_layout *layout,
                             const cushim_im2col_box *gather,
                             const cushim_tensor_map_options *options,
                             cushim_tensor_map *out);

/// Points the map at another tensor of the same layout. An address that is a multiple of 16 is
/// accepted even where the map needs a multiple of 32, since the map is opaque.
int cushim_tensor_map_replace_address(cushim_tensor_map *map,
                                      const cushim_context *context,
                                      const void *address);

/* =================================================================================================
 * Capture and graphs.
 */

/// The stream's `CUSHIM_CAPTURE_STATUS_*`. Hot.
int cushim_stream_capture_status(const cushim_stream *stream, int *out);

/// Starts to record the stream's work, in a `CUSHIM_CAPTURE_MODE_*`. Another stream joins by
/// waiting for an event of this one, and this one must wait for it in turn before the end.
///
/// A graph keeps nothing alive: keep every buffer, kernel and external event that it uses, and the green
/// context of a stream that joins, for as long as it is instantiated, used in an update or launched. Only
/// a buffer that is allocated in the capture may be destroyed in it. One thread at a time uses a capturing
/// stream, and destroying such a buffer is a use.
int cushim_stream_begin_capture(const cushim_stream *stream,
                                int mode);

/// Ends the capture, and gives its graph. After a spoiled one, it fails and the stream is usable.
int cushim_stream_end_capture(const cushim_stream *stream, cushim_graph **out);

/// The node that the stream's latest captured call made, to update later.
int cushim_stream_captured_node(const cushim_stream *stream, struct CUgraphNode_st **out);

/// Borrows a `CUgraph` of `context` that other code made, and that outlives the result.
/// It must outlive its executables too, and lose no node.
int cushim_graph_borrow(const cushim_context *context,
                        struct CUgraph_st *raw,
                        cushim_graph **out);

/// Adopts a `CUgraph` of `context`, which nobody else then destroys.
int cushim_graph_adopt(const cushim_context *context,
                       struct CUgraph_st *raw,
                       cushim_graph **out);

/// Frees the object and gives up the `CUgraph`, which the caller then destroys. It is valid
/// while the context in `out` is held.
int cushim_graph_into_raw(cushim_graph *graph,
                          struct CUgraph_st **raw,
                          cushim_context **out);

/// Frees the object. The graph is destroyed once its executables are too.
int cushim_graph_destroy(cushim_graph *graph);

/// The `CUgraph`, which is also a `cudaGraph_t`.
struct CUgraph_st *cushim_graph_raw(const cushim_graph *graph);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_graph_context(const cushim_graph *graph);

/// Gives the graph's `*count` nodes, in no promised order. With a `capacity` of 0 it only counts.
int cushim_graph_nodes(cushim_graph *graph,
                       size_t capacity,
                       struct CUgraphNode_st **nodes,
                       size_t *count);

/// Writes the graph to a file, replacing it, in Graphviz's DOT language.
int cushim_graph_write_dot(cushim_graph *graph, const char *path);

/// Makes the graph ready to launch.
int cushim_graph_instantiate(cushim_graph *graph, cushim_graph_exec **out);

/// `cushim_graph_instantiate` with options. A graph that allocates can have only one executable at a time.
int cushim_graph_instantiate_with(cushim_graph *graph,
                                  const cushim_instantiate_options *options,
                                  cushim_graph_exec **out);

/* =================================================================================================
 * Graphs that are ready to launch.
 */

/// Borrows a `CUgraphExec` of `context` that other code made, and that outlives the result.
/// Its nodes can't be updated one by one.
int cushim_graph_exec_borrow(const cushim_context *context,
                             struct CUgraphExec_st *raw,
                             cushim_graph_exec **out);

/// Adopts a `CUgraphExec` of `context`, which nobody else then destroys.
int cushim_graph_exec_adopt(const cushim_context *context,
                            struct CUgraphExec_st *raw,
                            cushim_graph_exec **out);

/// Frees the object and gives up the `CUgraphExec`, which the caller then destroys. It is valid
/// while the context in `out` is held.
int cushim_graph_exec_into_raw(cushim_graph_exec *exec,
                               struct CUgraphExec_st **raw,
                               cushim_context **out);

/// Destroys the executable graph. Launches that are already queued still run.
int cushim_graph_exec_destroy(cushim_graph_exec *exec);

/// The `CUgraphExec`, which is also a `cudaGraphExec_t`.
struct CUgraphExec_st *cushim_graph_exec_raw(const cushim_graph_exec *exec);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_graph_exec_context(const cushim_graph_exec *exec);

/// Sends the graph to the device now, so that its first launch is as quick as later ones.
int cushim_graph_exec_upload(cushim_graph_exec *exec, const cushim_stream *stream);

/// Queues the whole graph on `stream`, after its own earlier launches. What it uses must stay
/// allocated until it has finished. A capturing stream's capture is spoiled.
int cushim_graph_exec_launch(cushim_graph_exec *exec, const cushim_stream *stream);

/// Makes later launches do the work of `graph`, which has the same shape as the original. A refusal
/// is no error: `*out` is a `CUSHIM_UPDATE_*`, and you can instantiate `graph` instead.
int cushim_graph_exec_update(cushim_graph_exec *exec, cushim_graph *graph, int *out);

/// Makes later launches run this launch at `node`, a kernel node of the graph that `exec` was
/// instantiated from. `*out` is a `CUSHIM_UPDATE_*`.
int cushim_graph_exec_update_kernel(cushim_graph_exec *exec,
                                    struct CUgraphNode_st *node,
                                    const cushim_kernel *kernel,
                                    const cushim_launch_config *config,
                                    void *const *args,
                                    size_t arg_count,
                                    int *out);

/* =================================================================================================
 * Batches. Issue the work on every iteration as you would to a stream, then submit it. A sequence
 * goes out as plain launches the first time, becomes a graph the second, and from then on only
 * the nodes that changed are patched. A batch keeps its kernels loaded, but no buffer alive.
 */

/// A batch that remembers 16 sequences, for kernels and streams of `context`.
int cushim_batch_create(const cushim_context *context,
                        cushim_batch **out);

/// A batch that remembers the `sequences` most recently submitted.
int cushim_batch_with_capacity(const cushim_context *context,
                               size_t sequences,
                               cushim_batch **out);

/// A batch with options. It fails if `CUSHIM_PATCHING_DEVICE` is asked for and can't be had.
int cushim_batch_with_options(const cushim_context *context,
                              const cushim_batch_options *options,
                              cushim_batch **out);

/// Destroys the batch. Work that was submitted still runs. If the device has patched for the
/// batch, this waits for all the context's work.
int cushim_batch_destroy(cushim_batch *batch);

/// Its context, which lasts as long as it does.
const cushim_context *cushim_batch_context(const cushim_batch *batch);

/// Adds a launch, and copies its arguments. A struct's padding may hold anything, but a change in
/// it costs a patch. The configuration is checked at submission. Hot, and makes no driver call.
int cushim_batch_launch(cushim_batch *batch,
                        const cushim_kernel *kernel,
                        const cushim_launch_config *config,
                        void *const *args,
                        size_t arg_count);

/// `cushim_batch_launch` with options, for which the kernel must be written.
int cushim_batch_launch_with(cushim_batch *batch,
                             const cushim_kernel *kernel,
                             const cushim_launch_config *config,
                             const cushim_launch_options *options,
                             void *const *args,
                             size_t arg_count);

/// Adds what `cushim_stream_fill_async` would queue.
int cushim_batch_fill(cushim_batch *batch,
                      const cushim_buffer *to,
                      size_t offset,
                      size_t size,
                      uint8_t value);

/// Adds what `cushim_stream_fill_pattern_async` would queue.
int cushim_batch_fill_pattern(cushim_batch *batch,
                              const cushim_buffer *to,
                              size_t offset,
                              size_t size,
                              const void *pattern,
                              size_t pattern_size);

/// Adds what `cushim_stream_copy_async` would queue.
int cushim_batch_copy(cushim_batch *batch,
                      const cushim_buffer *to,
                      size_t to_offset,
                      const cushim_buffer *from,
                      size_t from_offset,
                      size_t size);

/// Adds what `cushim_stream_copy_2d_async` would queue.
int cushim_batch_copy_2d(cushim_batch *batch,
                         const cushim_buffer *to,
                         size_t to_offset,
                         const cushim_buffer *from,
                         size_t from_offset,
                         const cushim_rectangle *shape);

/// Adds what `cushim_stream_fill_raw_async` would queue. Plain host memory is refused.
int cushim_batch_fill_raw(cushim_batch *batch,
                          void *to,
                          size_t size,
                          const void *pattern,
                          size_t pattern_size);

/// Adds what `cushim_stream_fill_2d_raw_async` would queue. Plain host memory is refused.
int cushim_batch_fill_2d_raw(cushim_batch *batch,
                             void *to,
                             size_t pitch,
                             size_t width,
                             size_t height,
                             const void *pattern,
                             size_t pattern_size);

/// Adds what `cushim_stream_copy_raw_async` would queue. Plain host memory is refused.
int cushim_batch_copy_raw(cushim_batch *batch, void *to, const void *from, size_t size);

/// Adds what `cushim_stream_copy_2d_raw_async` would queue. Plain host memory is refused.
int cushim_batch_copy_2d_raw(cushim_batch *batch,
                             void *to,
                             const void *from,
                             const cushim_rectangle *shape);

/// Adds a record of `event`, which takes effect at submission. The event must live until then.
/// Another event makes another sequence, so reuse them.
int cushim_batch_record(cushim_batch *batch, const cushim_event *event);

/// Makes later work in the lane wait for the batch's own latest record of `event`, or else for its
/// latest record at submission. The event must live until then.
int cushim_batch_wait(cushim_batch *batch, const cushim_event *event);

/// Puts the work that follows in `lane`. Each lane's work runs in order, and different lanes may
/// run at once, so they must not conflict between two joins. A batch starts in lane 0.
int cushim_batch_lane(cushim_batch *batch, uint32_t lane);

/// Makes later work in every lane wait for earlier work in all lanes, and returns to lane 0. The
/// end of a batch is always a join.
int cushim_batch_join(cushim_batch *batch);

/// Forgets the work added since the last submission.
int cushim_batch_discard(cushim_batch *batch);

/// Queues the work added since the last submission, and empties the batch, even if a step fails:
/// the steps before that one have then been queued, and those after it have not. Into a capturing
/// stream, and under `CUSHIM_STRICT=1`, it goes as plain launches. Its buffers must stay allocated
/// until it has finished.
int cushim_batch_submit(cushim_batch *batch, const cushim_stream *stream);

/// What the batch has done so far.
int cushim_batch_stats(const cushim_batch *batch, cushim_batch_stats_info *out);

/* =================================================================================================
 * Library steps, which put the work of cuBLAS or any other library in a batch. The batch captures
 * the stream that the library is bound to, while a function of yours makes the library's calls.
 */

/// Adds the work that `calls` queues on `stream`. The first time that the batch sees the `key_size`
/// bytes at `key`, it calls the function, on this thread and before this returns. Afterwards it
/// reuses what it captured, so the key must hold all that the work depends on: which calls they are,
/// and their pointers, sizes and scalars. Zero any padding in it. Under `CUSHIM_STRICT=1` the
/// function is called each time, and work that is seen to differ is refused. Keep the memory that the
/// work uses for as long as the batch is given the key, and its kernels loaded until the batch is destroyed.
///
/// The function must not change the key, or destroy the batch or the stream. The step is refused if
/// the function changes the batch or queues nothing. A step that fails adds nothing, and leaves earlier
/// steps, the batch and the stream usable.
int cushim_batch_library_step(cushim_batch *batch,
                              const cushim_stream *stream,
                              const void *key,
                              size_t key_size,
                              cushim_step_function calls,
                              void *user_data);

/// `cushim_batch_library_step` with no key: the function is called and captured every time.
int cushim_batch_library_step_unkeyed(cushim_batch *batch,
                                      const cushim_stream *stream,
                                      cushim_step_function calls,
                                      void *user_data);

/* =================================================================================================
 * Why a batch's submission was not a replay.
 */

/// Why the last submission with work in it was not a replay: a `CUSHIM_MISS_*`. Later versions may
/// add reasons.
int cushim_batch_last_miss(const cushim_batch *batch, int *out);

/// A `CUSHIM_MISS_*` in words, or "unknown reason". The text lasts as long as the library.
const char *cushim_miss_reason(int miss);

/* =================================================================================================
 * Contiguous tensors, shared through versioned DLPack. None of this needs dlpack.h. A call that
 * fails takes nothing. Given both `producer` and `consumer`, later work on the second waits for
 * the work now queued on the first; pass null for both if the other library sees to that.
 */

/// Frees the object `buffer`, and gives its memory to a new tensor, whose deleter any thread may
/// call. To keep the memory yours, export a `cushim_buffer_borrow` of it.
int cushim_dlpack_export(cushim_buffer *buffer,
                         const cushim_dlpack_layout *layout,
                         const cushim_stream *producer,
                         const cushim_stream *consumer,
                         struct DLManagedTensorVersioned **out);

/// Takes over a contiguous tensor of any 1.x version, and describes it in `layout`, whose `shape`
/// lasts as long as the buffer. Destroying the buffer calls the tensor's deleter without waiting
/// for any work. The buffer is read-only if the tensor is.
int cushim_dlpack_import(struct DLManagedTensorVersioned *tensor,
                         const cushim_stream *producer,
                         const cushim_stream *consumer,
                         cushim_dlpack_layout *layout,
                         cushim_buffer **out);

/// Makes later work on `consumer` wait for the work now queued on `producer`. `consumer` is the
/// `stream` argument of Python's `__dlpack__`: a live `CUstream`, or 1 or 2 for the legacy or
/// per-thread stream of the producer's context, or -1 for no waiting at all. Pass 1 for `None`.
int cushim_dlpack_hand_over_raw(const cushim_stream *producer, int64_t consumer);

/// Gives back a tensor of any version that was not imported, by calling its deleter. Null succeeds.
int cushim_dlpack_release(struct DLManagedTensorVersioned *tensor);

/* =================================================================================================
 * Fixed-width primitive arrays, shared through the Arrow C Device Data Interface. Its structs come
 * from Arrow's or nanoarrow's headers, or from cuda_shim_arrow.h. A call that fails takes nothing.
 */

/// Frees the objects `array->values` and `array->validity`, and gives their memory to a new Arrow
/// array, which any thread may release. It carries an event that marks the work now queued on
/// `producer`; with a null `producer` it carries none, which says that the values are ready.
int cushim_arrow_export(const cushim_arrow_array *array,
                        const cushim_stream *producer,
                        struct ArrowDeviceArray *out,
                        struct ArrowSchema *schema);

/// Takes over `array`, and leaves it marked as released. The schema stays yours, and `out->format`
/// points into it. `out->values` and `out->validity` are read-only buffers for you to destroy, and
/// the last to go releases the array without waiting for any work. Later work on `consumer` waits
/// for the array's event; with a null `consumer`, the host does.
int cushim_arrow_import(struct ArrowDeviceArray *array,
                        const struct ArrowSchema *schema,
                        const cushim_stream *consumer,
                        cushim_arrow_array *out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CUDA_SHIM_H */

#include "cuda_shim_macros.h"
