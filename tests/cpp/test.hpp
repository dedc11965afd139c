// What the C++ tests share. tests/compiled finds each line that starts with TEST.
#ifndef TEST_HPP
#define TEST_HPP

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_shim.hpp>
#include <utility>
#include <vector>

#include "../c/system.h"

extern "C" const char *cpp_test_ptx();

namespace {

int failures = 0;

[[maybe_unused]] void expect(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
    failures++;
}

/// The error must have this code and text, and point at one of the lines around `line`.
[[maybe_unused]] void expect_error(const cushim::error *error, int code, const char *text,
                                   const char *file, int line) {
    if (error && error->code() == code && std::strstr(error->message(), text) &&
        std::strcmp(error->file(), file) == 0 && error->line() >= line - 1 && error->line() <= line + 1)
        return;
    std::fprintf(stderr, "%s:%d: expected %s with \"%s\" from here, and got %s: %s\n", file, line,
                 cushim_status_name(code), text, error ? error->name() : "success",
                 error ? error->what() : "");
    failures++;
}

int run_test(void (*test)()) {
#if CUSHIM_EXCEPTIONS
    try {
        test();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "threw %s\n", error.what());
        return 1;
    }
#else
    test();
#endif
    return failures;
}

using ints = cushim::buffer<int>;
using list = std::vector<int>;

struct gpu {
    cushim::context context = cushim::device(0).primary_context();
    cushim::stream stream{context};
    cushim::module module = cushim::module::load(context, cpp_test_ptx(), std::strlen(cpp_test_ptx()));
    cushim::kernel<int *, int, unsigned> add = (module.kernel<int *, int, unsigned>("add"));

    ints with(list values) const { return ints::from_host(stream, values); }
    list read(cushim::view<const int> from) const {
        list values(from.size());
        from.download(stream, values);
        return values;
    }
};

/// A file that starts with `text` in it, and is removed at the end of the scope.
struct temporary_file {
    char path[PATH_SIZE];

    explicit temporary_file(const char *text) {
        expect(write_temporary_file(path, text), "a temporary file", __FILE__, __LINE__);
    }
    temporary_file(const temporary_file &) = delete;
    ~temporary_file() { remove_file(path); }

    /// Whether `word` is in the file's first 4 KiB.
    bool holds(const char *word) const {
        char text[4096] = {};
        FILE *file = open_file(path, false);
        if (!file) return false;
        size_t size = std::fread(text, 1, sizeof text - 1, file);
        std::fclose(file);
        return size > 0 && std::strstr(text, word);
    }
};

}  // namespace

#define TEST(name)                                          \
    static void name();                                     \
    extern "C" int cpp_##name() { return run_test(name); } \
    static void name()

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

#define EXPECT_THROWS(code, text, ...)                             \
    try {                                                          \
        static_cast<void>(__VA_ARGS__);                            \
        expect_error(nullptr, code, text, __FILE__, __LINE__);     \
    } catch (const cushim::error &thrown) {                        \
        expect_error(&thrown, code, text, __FILE__, __LINE__);     \
    }

#define EXPECT_REFUSED(text, ...) EXPECT_THROWS(CUSHIM_ERROR_INVALID_ARGUMENT, text, __VA_ARGS__)

#endif
