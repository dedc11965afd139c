//! The objects, which the header declares as opaque structs.

/// A device's primary context, shared with cudart, cuBLAS and PyTorch, or a borrowed context.
pub type cushim_context = cuda_shim::Context;
/// What `cushim_context_push` gives, to restore the thread's earlier context with.
pub type cushim_context_guard = crate::context::Guard;
/// A queue of GPU work that runs in order.
pub type cushim_stream = cuda_shim::Stream;
/// Some of a device's multiprocessors. Kernels on its streams run on those alone.
pub type cushim_green_context = cuda_shim::GreenContext;
/// A point in a stream's work, which the host and other streams can wait for.
pub type cushim_event = cuda_shim::Event;
/// Makes a set of streams wait for a set of streams and events.
pub type cushim_barrier = cuda_shim::Barrier;
/// Bytes of any kind of CUDA memory.
pub type cushim_buffer = cuda_shim::Buffer<u8>;
/// A cache of device memory that streams allocate from and free to without waiting.
pub type cushim_pool = cuda_shim::Pool;
/// PTX, a cubin or a fatbin that has been read and checked, with no driver.
pub type cushim_image = crate::image::LentImage;
/// An image that has been loaded into a context. Its kernels and variables keep it loaded.
pub type cushim_module = cuda_shim::Module;
/// A list of strings.
pub type cushim_names = crate::names::Names;
/// A `__global__` function.
pub type cushim_kernel = crate::kernel::NamedKernel;
/// A description of work, from a capture.
pub type cushim_graph = cuda_shim::Graph;
/// A graph that is ready to launch. It may be updated or destroyed while earlier launches run.
pub type cushim_graph_exec = cuda_shim::GraphExec;
/// Collects launches, fills, copies and library calls, and replays them as one graph once they repeat.
pub type cushim_batch = cuda_shim::Batch;
