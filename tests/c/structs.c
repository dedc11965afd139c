/* Callers that are older and newer than the library. */
#include "fixture.h"

static void expect_stream(const gpu *g, const void *options, int priority, uint32_t non_blocking) {
    cushim_stream *stream;
    int found;
    uint32_t flags;
    OK(cushim_stream_with_options(g->context, options, &stream));
    OK(cushim_stream_priority(stream, &found));
    OK(cushim_stream_flags(stream, &flags));
    EQUAL(found, priority);
    EQUAL(flags, non_blocking);
    OK(cushim_stream_destroy(stream));
}

TEST(options_of_any_age_are_read_as_far_as_they_go) {
    gpu g = gpu_open(0);
    cushim_stream *stream;
    struct { cushim_stream_options known; uint32_t future; } newer = {{16, -1, 1}, 0};
    uint32_t *older = malloc(8);
    older[0] = 8, older[1] = (uint32_t)-1;
    expect_stream(&g, NULL, 0, 1);
    expect_stream(&g, older, -1, 1);
    expect_stream(&g, &newer, -1, 0);
    newer.future = 1;
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "byte 12", cushim_stream_with_options(g.context, &newer.known, &stream));
    const uint32_t unset[] = {0, 6, 0xdeadbeec};
    for (size_t i = 0; i < LENGTH(unset); i++) {
        newer.known.struct_size = unset[i];
        INVALID("`options->struct_size` is", cushim_stream_with_options(g.context, &newer.known, &stream));
    }
    free(older);
    gpu_close(&g);
}

TEST(results_of_any_age_are_written_as_far_as_they_go) {
    struct { cushim_pointer_info known; uint64_t future, beyond; } room;
    memset(&room, 0x55, sizeof room);
    INVALID("CUSHIM_INIT", cushim_pointer_info_of(&room, &room.known));

    room.known.struct_size = offsetof(cushim_pointer_info, base);
    OK(cushim_pointer_info_of(&room, &room.known));
    EQUAL(room.known.struct_size, offsetof(cushim_pointer_info, base));
    EQUAL(room.known.location.device, CUSHIM_CPU);
    EQUAL((uintptr_t)room.known.base, 0x5555555555555555);

    room.known.struct_size = sizeof room.known + sizeof room.future;
    OK(cushim_pointer_info_of(&room, &room.known));
    EXPECT(!room.known.base && room.known.host_ptr == &room);
    EQUAL(room.future, 0);
    EQUAL(room.beyond, 0x5555555555555555);
}
