// Owners, errors, devices, contexts, images and modules.
#include <string>

#include "test.hpp"

template <class Owner, class Ref>
constexpr bool owns = !std::is_copy_constructible_v<Owner> && !std::is_copy_assignable_v<Owner> &&
                      std::is_nothrow_move_constructible_v<Owner> &&
                      std::is_nothrow_move_assignable_v<Owner> && std::is_convertible_v<Owner &, Ref> &&
                      !std::is_constructible_v<Owner, Ref> && std::is_trivially_copyable_v<Ref> &&
                      sizeof(Owner) == sizeof(Ref);
static_assert(owns<cushim::context, cushim::context_ref> && owns<cushim::stream, cushim::stream_ref>);
static_assert(owns<cushim::event, cushim::event_ref> && owns<cushim::pool, cushim::pool_ref>);
static_assert(owns<cushim::module, cushim::module_ref> && owns<cushim::image, cushim::image_ref>);
static_assert(owns<cushim::graph, cushim::graph_ref> && owns<cushim::batch, cushim::batch_ref>);
static_assert(owns<cushim::graph_exec, cushim::graph_exec_ref> && owns<ints, cushim::view<int>>);
static_assert(owns<cushim::kernel<int>, cushim::kernel_ref<int>>);
static_assert(sizeof(cushim::stream_ref) == sizeof(void *));

TEST(moving_an_owner_empties_it_and_keeps_its_refs_valid) {
    gpu g;
    cushim::stream first(g.context), second(g.context);
    cushim::stream_ref ref = first;
    second = std::move(first);
    EXPECT(!first && second.raw() == ref.raw());
    cushim::stream &same = second;
    second = std::move(same);
    EXPECT(second.get() == ref.get() && ref.query());
    EXPECT_REFUSED("`stream` is null", first.synchronize());

    ints from = g.with({1, 2}), to = std::move(from);
    EXPECT(from.empty() && !from.ptr() && g.read(to) == list{1, 2});
    EXPECT_REFUSED("is null", from.host_data());
    to.destroy();
    EXPECT(!to && to.empty());
}

TEST(objects_outlive_the_context_and_module_that_made_them) {
    cushim::stream stream(cushim::device(0).primary_context());
    auto add = std::move(gpu().add);
    int numbers[] = {1};
    auto buffer = ints::from_host(stream, numbers);
    add.launch(stream, {1, 1}, buffer.ptr(), 2, 1);
    buffer.download(stream, numbers);
    EXPECT(numbers[0] == 3);
}

TEST(error_keeps_its_text_and_place_through_later_failures_and_copies) {
    std::vector<cushim::error> kept;
    const int line = __LINE__ + 3;
    for (int ordinal : {98, 99}) {
        try {
            static_cast<void>(cushim::device(ordinal).primary_context());
        } catch (const cushim::error &error) {
            kept.push_back(error);
        }
    }
    const cushim::error &first = kept.at(0);
    EXPECT(first.line() == line && !first.is_fatal() && std::strstr(first.message(), "98"));
    EXPECT(first.what() == std::string(__FILE__) + ":" + std::to_string(line) + ": " + first.message());
}

TEST(own_statuses_are_checked_and_never_get_an_older_text) {
    cushim::check_driver(0);
    cushim::check_runtime(0);
    EXPECT_THROWS(2, "CUDA_ERROR_OUT_OF_MEMORY", cushim::check_driver(2));
    EXPECT_THROWS(2, "cudaErrorMemoryAllocation", cushim::check_runtime(2));
    EXPECT_THROWS(CUSHIM_ERROR_IO, "CUSHIM_ERROR_IO", cushim::check(CUSHIM_ERROR_IO));
}

TEST(trap_takes_failures_in_place_of_exceptions_until_it_ends) {
    {
        cushim::error_trap trap;
        cushim::stream_ref().synchronize();
        EXPECT(trap.failure() && trap.failure()->code() == CUSHIM_ERROR_INVALID_ARGUMENT);
    }
    EXPECT_REFUSED("`stream` is null", cushim::stream_ref().synchronize());
}

TEST(device_agrees_with_the_drivers_attributes) {
    cushim::init();
    cushim::device device(0);
    auto context = device.primary_context();
    auto [major, minor] = device.compute_capability();
    EXPECT(major == device.attribute(75) && minor == device.attribute(76));
    EXPECT(device.supports(cushim::feature::pools) == (device.attribute(115) != 0));
    EXPECT(cushim::device::count() > 0 && context.device() == device && device != cushim::cpu);
    EXPECT(device.name().c_str()[0] && std::strchr(device.pci_bus_id().c_str(), ':'));
    EXPECT(device.free_memory() > 0 && device.free_memory() <= device.total_memory());
    EXPECT(device.primary_context_state().active && cushim::version() == CUSHIM_VERSION);

    int version = 0;
    EXPECT(cushim::driver_symbol<int(int *)>("cuDriverGetVersion")(&version) == 0);
    EXPECT(static_cast<uint32_t>(version) == cushim::driver_version());
    EXPECT(cushim::driver_symbol_exact<void()>("cuMemAdvise") == cushim::driver_symbol<void()>("cuMemAdvise_v1"));
    EXPECT(cushim::driver_symbol_exact<void()>("cuMemAdvise") != cushim::driver_symbol<void()>("cuMemAdvise"));
}

TEST(guard_restores_the_earlier_context) {
    auto context = cushim::device(0).primary_context();
    {
        auto guard = context.push();
        EXPECT(context.is_current());
    }
    EXPECT(!context.is_current());
    auto guard = context.push();
    guard.pop();
    EXPECT(!context.is_current());
    EXPECT(cushim::context::clone(context) == cushim::context::borrow(context.raw()));
}

TEST(raw_handles_can_be_borrowed_given_up_and_adopted) {
    gpu g;
    int urgent = g.context.priority_range().most_urgent;
    cushim::stream stream(g.context, cushim::stream_options().priority(urgent).blocking());
    EXPECT(cushim::stream::borrow(stream.raw()).priority() == urgent && stream.flags() == 0);
    auto [raw, context] = std::move(stream).into_raw();
    EXPECT(!stream && context == g.context && cushim::stream::adopt(raw).priority() == urgent);

    auto event = cushim::event(g.context).into_raw();
    EXPECT(cushim::event::adopt(event.context, event.raw).query());
    auto memory = g.with({4, 5}).into_raw();
    auto *start = static_cast<int *>(memory.raw);
    EXPECT(g.read(ints::adopt(memory.context, start, 2, cushim::allocator::device)) == list{4, 5});
}

TEST(objects_from_before_a_reset_fail_and_are_destroyed_harmlessly) {
    gpu g;
    ints pinned = ints::pinned(g.context, 4);
    cushim::device(0).reset();
    EXPECT_THROWS(CUSHIM_ERROR_RESET, "reset", g.stream.synchronize());
    EXPECT_THROWS(CUSHIM_ERROR_RESET, "reset", pinned.host_data());
}

TEST(image_is_read_without_a_driver) {
    auto image = cushim::image::parse(cpp_test_ptx(), std::strlen(cpp_test_ptx()));
    EXPECT(image.format() == cushim::image_format::ptx && image.entries() == 1);
    EXPECT(image.entry(0).code == CUSHIM_CODE_PTX);
    EXPECT(image.entry_runs_on(0, {9, 0}) == cushim::verdict::yes);
    EXPECT(image.entry_runs_on(0, {2, 0}) == cushim::verdict::no);
    EXPECT_THROWS(CUSHIM_ERROR_IMAGE_MISMATCH, "sm_20", image.check({2, 0}));
    int found = 0;
    for (const char *name : image.kernel_names()) found += std::strcmp(name, "saxpy") == 0;
    EXPECT(found == 1);
}

TEST(module_variables_are_typed_and_sized) {
    gpu g;
    const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .u32 table[2];\n";
    auto module = cushim::module::load(g.context, ptx, sizeof ptx);
    g.stream.fill(module.global<int>("table", 2), 7);
    EXPECT(g.read(module.global<int>("table", 2)) == list{7, 7});
    EXPECT_THROWS(CUSHIM_ERROR_SIGNATURE, "table", module.global<int>("table", 3));
}

/// Lends `object`'s handle, then gives it up and adopts it again. `context` is empty for a stream.
template <class Owner, class... Context>
static Owner round_trip(const gpu &g, Owner object, const Context &...context) {
    auto *raw = object.raw();
    EXPECT(raw && object.context() == g.context);
    EXPECT(Owner::borrow(context..., raw).raw() == raw);
    auto given = std::move(object).into_raw();
    EXPECT(!object && given.raw == raw && given.context == g.context);
    return Owner::adopt(context..., given.raw);
}

TEST(every_kind_of_handle_still_works_after_a_round_trip) {
    gpu g;
    auto stream = round_trip(g, cushim::stream(g.context));
    auto event = round_trip(g, cushim::event(g.context), g.context);
    auto pool = round_trip(g, cushim::pool(g.context), g.context);
    const char *ptx = cpp_test_ptx();
    auto module = round_trip(g, cushim::module::load(g.context, ptx, std::strlen(ptx)), g.context);
    auto add = module.kernel<int *, int, unsigned>("add");
    ints data = ints::pooled_in(pool, stream, 1);
    stream.fill(data, 1);
    auto record = [&] { add.launch(stream, {1, 1}, data.ptr(), 6, 1); };
    auto graph = round_trip(g, stream.capture(record), g.context);
    auto exec = round_trip(g, graph.instantiate(), g.context);
    exec.launch(stream);
    event.record(stream);
    g.stream.wait(event);
    EXPECT(g.read(data) == list{7});
}

TEST(borrowed_and_cloned_kernels_launch) {
    gpu g;
    ints data = g.with({1});
    auto clone = cushim::any_kernel::clone(cushim::any_kernel::borrow(g.context, g.add.raw()));
    EXPECT(clone.raw() == g.add.raw() && clone.context() == g.context);
    clone.bind<int *, int, unsigned>().launch(g.stream, {1, 1}, data.ptr(), 2, 1);
    EXPECT(g.read(data) == list{3});
}

TEST(default_streams_have_the_drivers_handles_and_run_work) {
    gpu g;
    ints data = g.with({0});
    auto legacy = cushim::stream::legacy(g.context), own = cushim::stream::per_thread(g.context);
    // CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
    EXPECT(reinterpret_cast<uintptr_t>(legacy.raw()) == 1 && reinterpret_cast<uintptr_t>(own.raw()) == 2);
    g.add.launch(legacy, {1, 1}, data.ptr(), 1, 1);
    g.add.launch(own, {1, 1}, data.ptr(), 10, 1);
    g.context.synchronize();
    EXPECT(legacy.query() && own.query() && g.read(data) == list{11});
}

TEST(primary_context_takes_its_flags) {
    const uint32_t blocking_sync = 4;
    cushim::device device(0);
    EXPECT(!(device.primary_context_state().flags & blocking_sync));
    device.set_primary_context_flags(blocking_sync);
    auto context = device.primary_context();
    EXPECT(device.primary_context_state().flags & blocking_sync);
}

TEST(bound_context_stays_current) {
    auto context = cushim::device(0).primary_context();
    EXPECT(!context.is_current());
    context.bind();
    EXPECT(context.is_current());
}

TEST(error_names_its_status) {
    EXPECT(std::strcmp(cushim::error(2).name(), "CUDA_ERROR_OUT_OF_MEMORY") == 0);
    EXPECT(std::strcmp(cushim::error(CUSHIM_ERROR_RESET).name(), "CUSHIM_ERROR_RESET") == 0);
}

TEST(module_from_a_file_lists_its_kernels) {
    gpu g;
    temporary_file file(".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }\n");
    auto names = cushim::module::load_file(g.context, file.path).kernel_names();
    EXPECT(names.size() == 1 && std::strcmp(names[0], "idle") == 0);
    EXPECT_THROWS(CUSHIM_ERROR_IO, "no/such.ptx", cushim::module::load_file(g.context, "no/such.ptx"));
}

TEST(limit_is_set_and_an_unknown_one_is_named) {
    const int stack_size = 0;
    auto context = cushim::device(0).primary_context();
    const size_t before = context.limit(stack_size), given = context.set_limit(stack_size, before + 1);
    EXPECT(given > before && context.limit(stack_size) == given);
    EXPECT_THROWS(1, "has no limit 999", context.limit(999));
    EXPECT_THROWS(1, "can't set limit 999 to 7", context.set_limit(999, 7));
}
