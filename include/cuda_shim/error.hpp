// Failures, and where they came from.
#ifndef CUDA_SHIM_ERROR_HPP
#define CUDA_SHIM_ERROR_HPP

#include <exception>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "../cuda_shim.h"

// The two modes get different symbols, or a program that mixes them would get one at random.
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
/// 1 if this file is compiled with exceptions, so that a failure throws. Else 0, and a failure aborts.
#define CUSHIM_EXCEPTIONS 1
#define CUSHIM_MODE_ throwing
#else
#define CUSHIM_EXCEPTIONS 0
#define CUSHIM_MODE_ aborting
#endif

#if defined(_MSC_VER)
#define CUSHIM_COLD_ __declspec(noinline)
#elif defined(__GNUC__)
#define CUSHIM_COLD_ __attribute__((cold, noinline))
#else
#define CUSHIM_COLD_
#endif

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// A place in the source. Each function that can fail takes one as its last argument, whose default is
/// the place of the call. Pass one on to make a helper's failures point at the helper's caller.
class caller {
    // It keeps a stray last argument from converting to a `caller`.
    struct tag {};

public:
    /// The place where it is written, when given no arguments.
    constexpr caller(tag = {}, const char *in = __builtin_FILE(), int on = __builtin_LINE()) noexcept
        : file(in), line(on) {}

    /// The source file's name, as the compiler was given it.
    const char *file;
    /// The line in that file, from 1.
    int line;
};

/// A failed call, with its status, its text and the place in your source.
class error : public std::exception {
public:
    /// This thread's latest failure, which gave `status`. Its text is that of `cushim_error_message`.
    explicit error(int status, caller at = {}) noexcept : code_(status), at_(at) {
        // A status from the caller's own function must not get an older failure's text.
        bool known = status == cushim_error_code();
        fatal_ = known && cushim_error_is_fatal();
        describe(known ? cushim_error_message() : cushim_status_name(status));
    }
    /// A copy, with a text of its own.
    error(const error &other) noexcept : std::exception(other) { *this = other; }
    /// Becomes a copy of `other`.
    error &operator=(const error &other) noexcept {
        code_ = other.code_;
        fatal_ = other.fatal_;
        at_ = other.at_;
        describe(other.message());
        return *this;
    }
    /// Frees the text.
    ~error() override { free(text_); }

    /// The whole report: "file:line: " and the message.
    const char *what() const noexcept override { return text_ ? text_ : name(); }
    /// The function, the cause, the cure where one is known, and what the driver's log says.
    const char *message() const noexcept { return text_ ? text_ + prefix_ : name(); }
    /// The driver's `CUresult` if positive, else a `CUSHIM_ERROR_*`. From `check_runtime` it is the
    /// `cudaError_t`, which only `message` names rightly.
    int code() const noexcept { return code_; }
    /// The driver's or the shim's constant for the code, such as "CUDA_ERROR_OUT_OF_MEMORY".
    /// Calls `cushim_status_name`.
    const char *name() const noexcept { return cushim_status_name(code_); }
    /// Whether only a new process can use the GPU again, as after a kernel fault.
    bool is_fatal() const noexcept { return fatal_; }
    /// The source file of the call that failed.
    const char *file() const noexcept { return at_.file; }
    /// The line of the call that failed.
    int line() const noexcept { return at_.line; }

private:
    void describe(const char *cause) noexcept {
        prefix_ = snprintf(nullptr, 0, "%s:%d: ", at_.file, at_.line);
        size_t size = static_cast<size_t>(prefix_ + snprintf(nullptr, 0, "%s", cause)) + 1;
        char *text = static_cast<char *>(malloc(size));
        if (text) snprintf(text, size, "%s:%d: %s", at_.file, at_.line, cause);
        free(text_);
        text_ = text;
    }

    int code_ = 0;
    bool fatal_ = false;
    caller at_;
    char *text_ = nullptr;
    int prefix_ = 0;
};

namespace detail {
[[noreturn]] inline void die(const char *why, const error &failure) noexcept {
    fprintf(stderr, "%s\n  %s\n", failure.what(), why);
    abort();
}

struct trap {
    error first{CUSHIM_SUCCESS};
    bool unseen = false;
    size_t taken = 0;
};

inline thread_local trap *innermost_trap = nullptr;
}  // namespace detail

/// Takes failures in place of exceptions. While it lives, this thread's failures neither throw nor
/// abort: the call returns zero or an empty object, and the trap keeps the first failure. Ask it before
/// relying on a result. If it ends with a failure that nobody asked about, it prints that and aborts.
///
/// On Windows a trap takes only the failures of code in its own DLL or program.
class error_trap {
public:
    /// Starts to take this thread's failures, in place of any outer trap.
    error_trap() noexcept : outer_(detail::innermost_trap) { detail::innermost_trap = &state_; }
    /// A trap belongs to its scope, and can't be copied.
    error_trap(const error_trap &) = delete;
    /// A trap can't be assigned.
    error_trap &operator=(const error_trap &) = delete;
    /// Hands failures back to the outer trap, if any. It aborts if one was never asked about.
    ~error_trap() {
        clear();
        detail::innermost_trap = outer_;
    }

    /// The failure that was taken, or null if nothing has failed since the start or the last `clear`.
    /// It is the first failure since this was last asked, or with no such one, the same as last time.
    [[nodiscard]] const error *failure() noexcept {
        state_.unseen = false;
        return state_.first.code() ? &state_.first : nullptr;
    }

    /// Forgets the failure, which must have been asked about.
    void clear() noexcept {
        if (state_.unseen) detail::die("an error_trap took this failure, and nobody asked", state_.first);
        state_.first = error(CUSHIM_SUCCESS);
    }

private:
    detail::trap *outer_, state_;
};

namespace detail {
CUSHIM_COLD_ inline void fail(int status, const char *file, int line) {
    error failure(status, caller({}, file, line));
    if (trap *taker = innermost_trap) {
        // A failure that was seen must not hide a later one.
        if (!taker->unseen) taker->first = failure;
        taker->unseen = true;
        taker->taken++;
        return;
    }
#if CUSHIM_EXCEPTIONS
    throw failure;
#else
    die("exceptions are off; to recover from this, use a cushim::error_trap", failure);
#endif
}

/// Fails with `CUSHIM_ERROR_INVALID_ARGUMENT`.
CUSHIM_COLD_ inline void refuse(const char *file, int line, const char *format, ...) {
    char message[256];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fail(cushim_error_set(CUSHIM_ERROR_INVALID_ARGUMENT, message), file, line);
}

/// The result that `function` writes to its last argument.
template <class T, class Function, class... Args>
inline T result(caller at, Function function, Args... args) {
    T out{};
    if (int status = function(args..., &out)) fail(status, at.file, at.line);
    return out;
}

/// `result` for a struct that carries its size.
template <class T, class Function, class... Args>
inline T sized_result(caller at, Function function, Args... args) {
    T out = CUSHIM_INIT(T);
    if (int status = function(args..., &out)) fail(status, at.file, at.line);
    return out;
}
}  // namespace detail

/// Treats the status of a call to the C API as this API treats its own: a failure throws, aborts or
/// goes to an `error_trap`.
inline void check(int status, caller at = {}) {
    if (status != CUSHIM_SUCCESS) detail::fail(status, at.file, at.line);
}

/// `check` for the `CUresult` of your own driver call. Calls `cushim_check_driver`.
template <class Status>
inline void check_driver(Status status, caller at = {}) {
    if (static_cast<int>(status) != 0) check(cushim_check_driver(static_cast<int>(status)), at);
}

/// `check` for the `cudaError_t` of your own runtime call. Calls `cushim_check_runtime`.
template <class Status>
inline void check_runtime(Status status, caller at = {}) {
    if (static_cast<int>(status) != 0) check(cushim_check_runtime(static_cast<int>(status)), at);
}

/// `check` for the `nvrtcResult` of your own NVRTC call. Calls `cushim_check_nvrtc`.
template <class Status>
inline void check_nvrtc(Status status, caller at = {}) {
    check(cushim_check_nvrtc(static_cast<int>(status)), at);
}

/// `check` for the `nvJitLinkResult` of your own nvJitLink call. Calls `cushim_check_nvjitlink`.
template <class Status>
inline void check_nvjitlink(Status status, caller at = {}) {
    check(cushim_check_nvjitlink(static_cast<int>(status)), at);
}

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
