// Peer access. These tests always run on a fake with two devices.
#include "test.hpp"

static bool reaches(int device, const ints &memory) {
    return cushim::pointer_info(memory.ptr()).is_accessible_from(cushim::device(device));
}

TEST(peer_access_lets_one_device_reach_the_others_memory) {
    auto here = cushim::device(0).primary_context(), there = cushim::device(1).primary_context();
    EXPECT(here != there && here.device().can_access_peer(there.device()));
    const cushim_uuid first = here.device().uuid(), second = there.device().uuid();
    EXPECT(std::memcmp(&first, &second, sizeof first) != 0);

    ints memory = ints::device(there, 1);
    EXPECT(memory.context() == there && reaches(1, memory) && !reaches(0, memory));
    here.enable_peer_access(there);
    EXPECT(reaches(0, memory));
    here.disable_peer_access(there);
    EXPECT(!reaches(0, memory));
}

TEST(pool_grants_and_withdraws_a_peers_access) {
    auto here = cushim::device(0).primary_context(), there = cushim::device(1).primary_context();
    cushim::stream stream(there);
    cushim::pool pool(there);
    ints memory = ints::pooled_in(pool, stream, 1);
    pool.set_access(here.device(), cushim::access::read_write);
    EXPECT(reaches(0, memory));
    pool.set_access(here.device(), cushim::access::none);
    EXPECT(!reaches(0, memory));
}

TEST(growing_buffer_grants_a_peer_access) {
    auto here = cushim::device(0).primary_context(), there = cushim::device(1).primary_context();
    cushim::growing_buffer<int> cache(there, 1);
    cache.resize(1);
    const cushim::pointer_info info(cache.ptr());
    EXPECT(!info.is_accessible_from(here.device()));
    cache.set_access(here.device(), cushim::access::read_write);
    EXPECT(info.is_accessible_from(here.device()));
}
