// Tensor maps, which describe a tensor to the Tensor Memory Accelerator (TMA).
#ifndef CUDA_SHIM_TENSOR_MAP_HPP
#define CUDA_SHIM_TENSOR_MAP_HPP

#include <initializer_list>

#include "context.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// The type of a tensor's elements.
enum class tensor_element {
    u8 = CUSHIM_TENSOR_ELEMENT_U8,
    u16 = CUSHIM_TENSOR_ELEMENT_U16,
    u32 = CUSHIM_TENSOR_ELEMENT_U32,
    i32 = CUSHIM_TENSOR_ELEMENT_I32,
    u64 = CUSHIM_TENSOR_ELEMENT_U64,
    i64 = CUSHIM_TENSOR_ELEMENT_I64,
    f16 = CUSHIM_TENSOR_ELEMENT_F16,
    f32 = CUSHIM_TENSOR_ELEMENT_F32,
    f64 = CUSHIM_TENSOR_ELEMENT_F64,
    bf16 = CUSHIM_TENSOR_ELEMENT_BF16,
    f32_ftz = CUSHIM_TENSOR_ELEMENT_F32_FTZ,
    tf32 = CUSHIM_TENSOR_ELEMENT_TF32,
    tf32_ftz = CUSHIM_TENSOR_ELEMENT_TF32_FTZ,
    u4_align8 = CUSHIM_TENSOR_ELEMENT_U4_ALIGN8,
    u4_align16 = CUSHIM_TENSOR_ELEMENT_U4_ALIGN16,
    u6_align16 = CUSHIM_TENSOR_ELEMENT_U6_ALIGN16,
};

/// How a tile's rows are shuffled over the banks of shared memory.
enum class swizzle {
    none = CUSHIM_SWIZZLE_NONE,
    bytes32 = CUSHIM_SWIZZLE_BYTES32,
    bytes64 = CUSHIM_SWIZZLE_BYTES64,
    bytes128 = CUSHIM_SWIZZLE_BYTES128,
    bytes128_atom32 = CUSHIM_SWIZZLE_BYTES128_ATOM32,
    bytes128_atom32_flip8 = CUSHIM_SWIZZLE_BYTES128_ATOM32_FLIP8,
    bytes128_atom64 = CUSHIM_SWIZZLE_BYTES128_ATOM64,
};

/// How many bytes of channels lie together in a layout such as NC/8HWC8.
enum class interleave {
    none = CUSHIM_INTERLEAVE_NONE,
    bytes16 = CUSHIM_INTERLEAVE_BYTES16,
    bytes32 = CUSHIM_INTERLEAVE_BYTES32,
};

/// How many bytes the L2 cache fetches at once.
enum class l2_promotion {
    none = CUSHIM_L2_PROMOTION_NONE,
    bytes64 = CUSHIM_L2_PROMOTION_BYTES64,
    bytes128 = CUSHIM_L2_PROMOTION_BYTES128,
    bytes256 = CUSHIM_L2_PROMOTION_BYTES256,
};

/// A number for each dimension, from the innermost: `{a, b}`, or a `std::vector` or the like. It holds
/// copies. Of more than five it keeps six, which every call refuses.
template <class T>
class per_dimension {
public:
    /// No numbers.
    per_dimension() = default;
    /// Copies a braced list.
    per_dimension(std::initializer_list<T> values) noexcept { copy(values); }
    /// Copies the elements of a container.
    template <class Container, class = decltype(static_cast<const Container *>(nullptr)->data())>
    per_dimension(const Container &values) noexcept {
        copy(values);
    }

    /// The numbers, as an array for the C API.
    const T *data() const noexcept { return &values_[0]; }
    /// How many numbers there are.
    size_t size() const noexcept { return size_; }

private:
    template <class Values>
    void copy(const Values &values) noexcept {
        for (const auto &value : values) {
            if (size_ < sizeof values_ / sizeof(T)) values_[size_++] = T{value};
        }
    }

    T values_[6] = {};
    size_t size_ = 0;
};

/// A tensor in global memory. A row-major matrix has the sizes `{columns, rows}`.
struct tensor_layout {
    /// The type of each element.
    tensor_element element;
    /// The elements along each dimension, from the innermost.
    per_dimension<uint64_t> sizes;
    /// The bytes from one index to the next, for each dimension after the first. Leave it out for a
    /// tensor with no gaps.
    per_dimension<uint64_t> strides = {};
};

/// What an im2col load gathers. The corners have an offset for each spatial dimension.
struct im2col_box {
    /// The offsets from the tensor's start to the box's.
    per_dimension<int32_t> lower_corner;
    /// The offsets from the tensor's end to the box's.
    per_dimension<int32_t> upper_corner;
    /// The channels that are loaded of each pixel.
    uint32_t channels;
    /// The pixels that are loaded at once.
    uint32_t pixels;
};

/// The less common parts of a tensor map.
class tensor_map_options {
public:
    /// Shuffles a tile's rows over the banks of shared memory. A row must fit the swizzle's span.
    /// Sets `cushim_tensor_map_options::swizzle`.
    tensor_map_options &swizzle(cushim::swizzle how) noexcept {
        return options_.swizzle = static_cast<int>(how), *this;
    }
    /// Says how many bytes of channels lie together. Such a tensor's strides must be given.
    /// Sets `cushim_tensor_map_options::interleave`.
    tensor_map_options &interleave(cushim::interleave how) noexcept {
        return options_.interleave = static_cast<int>(how), *this;
    }
    /// Says how many bytes the L2 cache fetches at once.
    /// Sets `cushim_tensor_map_options::l2_promotion`.
    tensor_map_options &l2_promotion(cushim::l2_promotion how) noexcept {
        return options_.l2_promotion = static_cast<int>(how), *this;
    }
    /// Makes floating-point elements outside the tensor read as a NaN, in place of zero.
    /// Sets `cushim_tensor_map_options::nan_fill`.
    tensor_map_options &nan_fill() noexcept { return options_.nan_fill = 1, *this; }
    /// Takes every nth element along each dimension, from 1 to 8.
    /// Sets `cushim_tensor_map_options::element_strides`.
    tensor_map_options &element_strides(const per_dimension<uint32_t> &steps, caller at = {}) {
        if (steps.size() > 5) detail::refuse(at.file, at.line, "a tensor has at most 5 element strides");
        for (size_t i = 0; i < 5; i++) options_.element_strides[i] = steps.data()[i];
        return *this;
    }

    /// The `cushim_tensor_map_options` that these make, for the C API.
    const cushim_tensor_map_options *get() const noexcept { return &options_; }

private:
    cushim_tensor_map_options options_ = CUSHIM_INIT(cushim_tensor_map_options);
};

/// A `CUtensorMap`, to pass to a kernel by value. It holds the tensor's address, and keeps nothing
/// alive. A refusal to make one names the rule and the values.
struct tensor_map : cushim_tensor_map {
    /// Describes the tensor at `address`, to be moved in tiles of the sizes in `tile`.
    /// Calls `cushim_tensor_map_tiled`.
    static tensor_map tiled(context_ref context, const void *address, const tensor_layout &layout,
                            const per_dimension<uint32_t> &tile, const tensor_map_options &options = {},
                            caller at = {}) {
        const cushim_tensor_layout tensor = for_c(layout);
        tensor_map map{};
        check(cushim_tensor_map_tiled(context.get(), address, &tensor, tile.data(), tile.size(),
                                      options.get(), &map),
              at);
        return map;
    }
    /// Describes the tensor at `address`, to be gathered into the columns of a convolution.
    /// Calls `cushim_tensor_map_im2col`.
    static tensor_map im2col(context_ref context, const void *address, const tensor_layout &layout,
                             const im2col_box &gather, const tensor_map_options &options = {},
                             caller at = {}) {
        const cushim_tensor_layout tensor = for_c(layout);
        const size_t lower = gather.lower_corner.size(), upper = gather.upper_corner.size();
        const cushim_im2col_box box = {gather.lower_corner.data(), gather.upper_corner.data(), lower,
                                       gather.channels, gather.pixels};
        tensor_map map{};
        if (lower == upper) {
            check(cushim_tensor_map_im2col(context.get(), address, &tensor, &box, options.get(), &map), at);
        } else {
            detail::refuse(at.file, at.line, "the lower corner has %zu offsets, and the upper %zu", lower,
                           upper);
        }
        return map;
    }
    /// Points the map at another tensor of the same layout. Calls `cushim_tensor_map_replace_address`.
    void replace_address(context_ref context, const void *address, caller at = {}) {
        check(cushim_tensor_map_replace_address(this, context.get(), address), at);
    }

private:
    static cushim_tensor_layout for_c(const tensor_layout &layout) noexcept {
        return {static_cast<int>(layout.element), layout.sizes.data(), layout.sizes.size(),
                layout.strides.data(), layout.strides.size()};
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
