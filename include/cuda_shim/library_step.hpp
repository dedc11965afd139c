// The keys and functions of a batch's library steps.
#ifndef CUDA_SHIM_LIBRARY_STEP_HPP
#define CUDA_SHIM_LIBRARY_STEP_HPP

#include <string.h>
#include <type_traits>

#include "error.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// What `step_key` gives. It may be a part of another key.
template <size_t Size>
struct packed_key {
    /// The bytes of each part, with nothing between them.
    unsigned char bytes[Size];
};

namespace detail {
/// Whether each byte of a `T` is part of its value. The standard's trait says no to floats, since
/// equal ones can have different bytes, but in a key that only costs a capture.
template <class T, class Element = std::remove_cv_t<std::remove_all_extents_t<T>>>
inline constexpr bool has_no_padding =
    std::is_same_v<Element, float> || std::is_same_v<Element, double> ||
    (std::has_unique_object_representations_v<Element> && !std::is_null_pointer_v<Element>);

/// Whether a `T` looks like a string, but has only the address of its text.
template <class T, class = void>
inline constexpr bool points_to_text = std::is_same_v<T, const char *> || std::is_same_v<T, char *>;
template <class T>
inline constexpr bool points_to_text<T, std::void_t<typename T::traits_type>> = true;
}  // namespace detail

/// The key of a library step: the bytes of each part, with nothing between them. A part is a
/// pointer, an integer, an enum, a float or a double, an array of those, or a struct with no padding
/// and no floats. A pointer stands for its address, and not for what is there.
template <class... Parts>
[[nodiscard]] auto step_key(const Parts &...parts) noexcept {
    static_assert(sizeof...(Parts) != 0, "a key needs at least one part");
    static_assert(!(detail::points_to_text<Parts> || ...),
                  "this key would hold a string's address and not its text; use a literal or a number, "
                  "or cast a pointer that is meant as an address to const void *");
    static_assert((detail::has_no_padding<Parts> && ...),
                  "this key may have padding, or is not plain data; "
                  "pass its fields to cushim::step_key(a, b, c)");
    packed_key<(sizeof(Parts) + ... + 0)> key;
    size_t offset = 0;
    ((memcpy(key.bytes + offset, __builtin_addressof(parts), sizeof(Parts)), offset += sizeof(Parts)),
     ...);
    return key;
}

namespace detail {
/// Lends a step's function to the C API, through which nothing may unwind.
template <class Calls>
class step_function {
public:
    explicit step_function(Calls &calls) noexcept : calls_(calls) {}

    /// The `cushim_step_function`, whose data is this object.
    static int call(void *data) noexcept {
        step_function &self = *static_cast<step_function *>(data);
#if CUSHIM_EXCEPTIONS
        try {
            return self.status();
        } catch (...) {
            self.thrown_ = std::current_exception();
            return CUSHIM_ERROR_STEP_FAILED;
        }
#else
        return self.status();
#endif
    }

    /// Rethrows what the function threw, or else checks the C call's status.
    void finish(int outcome, caller at) const {
#if CUSHIM_EXCEPTIONS
        if (thrown_) std::rethrow_exception(thrown_);
#endif
        check(outcome, at);
    }

private:
    int status() {
        const trap *taker = innermost_trap;
        size_t before = taker ? taker->taken : 0;
        using Result = std::decay_t<decltype(calls_())>;
        if constexpr (std::is_void_v<Result>) {
            calls_();
        } else {
            static_assert(
                (std::is_integral_v<Result> && !std::is_same_v<Result, bool>) || std::is_enum_v<Result>,
                "a step's function must return void, or an integer or enum that is zero for success");
            Result own = calls_();
            // A wide status must not be cut down to a success.
            if (own != Result()) return static_cast<int>(own) != 0 ? static_cast<int>(own) : -1;
        }
        // A trap lets the function go on after a failure, and what it queued is then incomplete.
        return taker && taker->taken != before && taker->unseen ? CUSHIM_ERROR_STEP_FAILED : 0;
    }

    Calls &calls_;
#if CUSHIM_EXCEPTIONS
    std::exception_ptr thrown_;
#endif
};
}  // namespace detail

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
