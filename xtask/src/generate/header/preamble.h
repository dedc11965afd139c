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
