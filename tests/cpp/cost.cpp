// The hot calls through the C API and through the C++ one, for callgrind to count their own
// instructions. With STUBS, this file is instead a C library that does nothing.
#ifdef STUBS
#define STUB(name) extern "C" long cushim_##name() { return 0; }
STUB(kernel_launch) STUB(batch_launch) STUB(event_record) STUB(stream_wait) STUB(stream_copy_async)
STUB(stream_fill_pattern_async) STUB(graph_exec_launch) STUB(error_code) STUB(error_is_fatal)
STUB(error_message) STUB(error_set) STUB(status_name)
#else
#include <cuda_shim.hpp>

// Not static, so that the compiler knows nothing of their values.
cushim::stream_ref stream;
cushim::event_ref event;
cushim::kernel_ref<float, const float *, float *, unsigned> saxpy;
cushim::batch_ref batch;
cushim::graph_exec_ref exec;
cushim::view<float> x, y;
cushim::launch_config config{1, 1};

#define MEASURED extern "C" __attribute__((noinline)) void

MEASURED c_launch(unsigned n) {
    float a = 2, *from = x.ptr(), *to = y.ptr();
    CUSHIM_CHECK(CUSHIM_LAUNCH(saxpy.get(), stream.get(), &config, a, from, to, n));
}
MEASURED cpp_launch(unsigned n) { saxpy.launch(stream, config, 2, x.ptr(), y.ptr(), n); }

MEASURED c_batch(unsigned n) {
    float a = 2, *from = x.ptr(), *to = y.ptr();
    CUSHIM_CHECK(cushim_batch_launch(batch.get(), saxpy.get(), &config, CUSHIM_ARGS(a, from, to, n)));
}
MEASURED cpp_batch(unsigned n) { batch.launch(saxpy, config, 2, x.ptr(), y.ptr(), n); }

MEASURED c_order(unsigned) {
    CUSHIM_CHECK(cushim_event_record(event.get(), stream.get()));
    CUSHIM_CHECK(cushim_stream_wait(stream.get(), event.get()));
}
MEASURED cpp_order(unsigned) {
    event.record(stream);
    stream.wait(event);
}

MEASURED c_graph(unsigned) { CUSHIM_CHECK(cushim_graph_exec_launch(exec.get(), stream.get())); }
MEASURED cpp_graph(unsigned) { exec.launch(stream); }

MEASURED c_fill(unsigned) {
    float one = 1;
    CUSHIM_CHECK(cushim_stream_fill_pattern_async(stream.get(), x.get(), x.offset_bytes(),
                                                  x.size_bytes(), &one, sizeof one));
}
MEASURED cpp_fill(unsigned) { stream.fill_async(x, 1); }

// A typed copy also compares its two sizes, so this does.
MEASURED c_copy(unsigned) {
    if (y.size() != x.size()) abort();
    CUSHIM_CHECK(cushim_stream_copy_async(stream.get(), y.get(), y.offset_bytes(), x.get(),
                                          x.offset_bytes(), y.size_bytes()));
}
MEASURED cpp_copy(unsigned) { stream.copy_async(y, x); }

int main(int argc, char **) {
    void (*volatile all[])(unsigned) = {c_launch, cpp_launch, c_batch, cpp_batch, c_order, cpp_order,
                                        c_graph,  cpp_graph,  c_fill,  cpp_fill,  c_copy,  cpp_copy};
    for (auto measured : all) measured(static_cast<unsigned>(argc));
}
#endif
