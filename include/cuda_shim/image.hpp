// Reading PTX, cubins, fatbins and Tile IR, with no driver.
#ifndef CUDA_SHIM_IMAGE_HPP
#define CUDA_SHIM_IMAGE_HPP

#include "device.hpp"
#include "names.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// How an image is stored.
enum class image_format {
    ptx = CUSHIM_FORMAT_PTX,
    cubin = CUSHIM_FORMAT_CUBIN,
    fatbin = CUSHIM_FORMAT_FATBIN,
    tile_ir = CUSHIM_FORMAT_TILE_IR,
};

/// Whether an entry suits a GPU and driver.
enum class verdict {
    /// It can't run there.
    no = 0,
    /// It can run there.
    yes = 1,
    /// The entry does not say enough, so try to load it.
    only_the_driver_can_tell = -1,
};

/// An image that something else owns. A `driver` is as `driver_version` gives it, or 0 for any.
class image_ref : public detail::ref<cushim_image> {
public:
    using ref::ref;

    /// Whether it is PTX, a cubin, a fatbin or Tile IR. Calls `cushim_image_format`.
    image_format format() const noexcept { return image_format(cushim_image_format(get())); }
    /// How many entries there are. Only a fatbin can have several. Calls `cushim_image_entries`.
    size_t entries() const noexcept { return cushim_image_entries(get()); }
    /// The kind of code and the target of the entry at `index`. Calls `cushim_image_entry`.
    cushim_image_entry_info entry(size_t index, caller at = {}) const {
        return detail::sized_result<cushim_image_entry_info>(at, cushim_image_entry, get(), index);
    }
    /// Whether the entry at `index` suits such a GPU and driver. Calls `cushim_image_entry_runs_on`.
    verdict entry_runs_on(size_t index, compute_capability gpu, uint32_t driver = 0,
                          caller at = {}) const {
        return verdict(detail::result<int>(at, cushim_image_entry_runs_on, get(), index, gpu.major,
                                           gpu.minor, driver));
    }
    /// The kernels' names, as the driver knows them. Compressed entries and Tile IR add nothing.
    /// Calls `cushim_image_kernel_names`.
    names kernel_names(caller at = {}) const {
        return names(detail::result<cushim_names *>(at, cushim_image_kernel_names, get()));
    }
    /// Fails, and says how to rebuild, if the image can't run on such a GPU.
    /// Calls `cushim_image_check`.
    void check(compute_capability gpu, uint32_t driver = 0, caller at = {}) const {
        cushim::check(cushim_image_check(get(), gpu.major, gpu.minor, driver), at);
    }
};

/// PTX, a cubin, a fatbin or Tile IR that has been read and checked.
class image : public detail::owner<image_ref, cushim_image_destroy> {
public:
    using owner::owner;

    /// Recognises and checks an image. The bytes are not copied: keep them, unchanged, for as long as
    /// the image. Calls `cushim_image_parse`.
    static image parse(const void *bytes, size_t size, caller at = {}) {
        return image(detail::result<c_type *>(at, cushim_image_parse, bytes, size));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
