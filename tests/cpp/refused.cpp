// Mistakes that must not compile. `cargo xtask check cpp` builds this file as it is, and then with
// the `//!` taken off each line in turn; the compiler's error must match the pattern after `=>`.
#include <cuda_shim.hpp>
#include <string_view>

struct owns_memory {
    ~owns_memory();
};

struct padded {
    char tag;
    int size;
};

void mistakes(cushim::stream &stream, cushim::buffer<float> &buffer, cushim::view<const float> fixed,
              cushim::view<int> ints, cushim::kernel<float *, unsigned> &scale, cushim::batch &batch,
              float *host, const float *constant, float *device, void *untyped) {
    buffer.upload(stream, {host, 4});
    buffer.download(stream, {host, 4});
    stream.upload_raw(device, constant, 4);
    stream.copy(buffer, fixed);
    scale.launch(stream, {1, 4}, buffer.ptr(), 4);
    batch.launch(scale, {1, 4}, device, 4);
    batch.library_step(stream, cushim::step_key(device, 1.0f), [] { return 0; });

    //! buffer.upload(stream, {&host, 4}); => pass ptr, not &ptr
    //! buffer.download_async(stream, {&host, 4}); => pass ptr, not &ptr
    //! buffer.download(stream, &host); => convert|conversion
    //! stream.upload_raw(&device, host, 4); => pass ptr, not &ptr
    //! stream.download_raw(host, &device, 4); => pass ptr, not &ptr
    //! stream.download_raw_async(&host, &device, 4); => pass ptr, not &ptr
    //! stream.upload_raw(&untyped, host, 4); => pass ptr, not &ptr
    //! stream.copy(buffer, ints); => different element types
    //! buffer.download(stream, {constant, 4}); => the destination is const
    //! fixed.upload(stream, {host, 4}); => the destination is const
    //! fixed.cast<int>().upload_staged_async(stream, {}); => the destination is const
    //! stream.attach(ints, cushim::attachment::host); => no matching
    //! stream.fill(fixed, 0); => the destination is const
    //! scale.launch(stream, {1, 4}, &device, 4); => convert|conversion|bind
    //! scale.launch(stream, {1, 4}, fixed.ptr(), 4); => const float ?\*
    //! scale.launch(stream, {1, 4}, device); => no matching|too few arguments
    //! scale.launch(stream, {1, 4}, device, 4, 0); => caller
    //! batch.launch(scale, {1, 4}, ints.ptr(), 4); => convert|conversion
    //! batch.launch(scale, {1, 4}, device); => no matching
    //! batch.fill_raw(&device, 4, nullptr); => pass ptr, not &ptr
    //! stream.fill_raw(constant, 4, 0); => the destination is const
    //! batch.library_step(stream, padded{}, [] {}); => may have padding
    //! batch.library_step(stream, cushim::step_key(1, 1.0L), [] {}); => may have padding
    //! batch.library_step(stream, cushim::step_key(&"name"[0]), [] {}); => not its text
    //! batch.library_step(stream, std::string_view("name"), [] {}); => not its text
    //! batch.library_step(stream, 1, [] { return true; }); => zero for success
    //! scale.bind<owns_memory>(); => must be trivially copyable
    //! cushim::arguments::create().push(owns_memory{}); => must be trivially copyable
    //! cushim::stream copy = stream; => deleted
}
