// Compiled, not run, by `cargo xtask check headers`: the C++ header's templates, for Windows.
#include <cuda_shim.hpp>

template class cushim::buffer<long>;
template class cushim::growing_buffer<long>;
template class cushim::host_span<long>;
template class cushim::kernel<long *, unsigned>;
template class cushim::kernel_ref<>;
template class cushim::per_dimension<uint64_t>;
template class cushim::view<long>;

DLManagedTensorVersioned *templates(cushim::module_ref code, cushim::stream_ref stream,
                                    cushim::batch_ref batch, cushim::barrier_ref barrier) {
    long host[] = {1, 2, 3};
    const int64_t shape[] = {3};
    auto add = code.kernel<long *, unsigned>("add");
    auto memory = cushim::buffer<long>::from_host(stream, host);
    auto graph = stream.capture([&] { add.launch(stream, {1, 3}, memory.ptr(), 3u); });
    batch.launch(add, {1, 3}, memory.ptr(), 3u);
    batch.library_step(stream, cushim::step_key("fill", memory.ptr(), 1.0f),
                       [&] { stream.fill_raw_async(memory.ptr(), 3, 0); });
    barrier.wait({stream}, {stream});
    stream.copy(memory.slice(0, 1), memory.slice(1, 1));
    stream.add_callback([](const cushim::error *) {});
    stream.add_host_function([] {});
    return cushim::export_dlpack(static_cast<cushim::buffer<long> &&>(memory), shape);
}
