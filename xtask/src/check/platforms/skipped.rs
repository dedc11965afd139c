//! The tests that a platform does not run, each because of something that it lacks.

use crate::cross::Platform;

/// What is lacking, and the tests that need it, as `package/suite: test`.
type Lack = (&'static str, &'static [&'static str]);

pub fn on(platform: Platform) -> &'static [Lack] {
    match platform {
        Platform::Windows => WINDOWS,
        Platform::Aarch64 => &[],
    }
}

#[rustfmt::skip]
const WINDOWS: &[Lack] = &[
    ("fork", &[
        "behaviour: fork::asking_for_the_version_leaves_a_child_able_to_use_cuda",
        "behaviour: fork::fork_after_another_librarys_init_is_named_too",
        "behaviour: fork::forked_child_is_told_so_and_its_drops_call_nothing",
        "c_api: process::only_a_child_forked_after_initialising_is_refused",
        "cuda-fake/behaviour: lifetimes::a_child_forked_before_initialisation_can_initialise",
        "cuda-fake/behaviour: lifetimes::a_child_forked_beside_a_busy_thread_is_refused_and_does_not_hang",
        "cuda-fake/behaviour: race_programs::random_programs_report_the_races_of_a_brute_force_model_under_every_seed",
    ]),
    ("file descriptors", &[
        "behaviour: driver_sharing::imported_allocation_has_the_exporters_bytes",
        "behaviour: driver_sharing::imported_pool_gives_the_exporters_allocations_and_no_others",
        "behaviour: sharing::another_process_maps_exported_memory",
        "behaviour: sharing::another_process_works_on_a_buffer_of_an_exported_pool",
        "behaviour: sharing::descriptor_alone_keeps_memory_alive",
        "behaviour: sharing::descriptors_are_closed_on_exec",
        "behaviour: sharing::imported_pool_and_buffer_are_released_after_a_reset",
        "behaviour: sharing::what_cannot_be_exported_or_imported_says_why",
        "c_api: sharing::descriptor_that_was_not_received_is_refused",
        "c_api: sharing::two_processes_share_physical_memory_and_a_pool",
        "cpp_api: each_export_gives_a_descriptor_or_a_handle_of_its_own",
        "cpp_api: two_processes_share_physical_memory_and_a_pool",
        "jit: cache_permissions::compiling_leaves_no_file_open",
    ]),
    ("the Linux driver's hang at a thread's end", &[
        "cuda-fake/behaviour: lifetimes::a_thread_that_ends_with_work_on_its_own_stream_hangs_once_pools_are_in_use",
    ]),
    ("LD_AUDIT", &[
        "cuda-sys/loader: audit_module_hides_every_library_outside_the_machine",
    ]),
    ("setuid", &[
        "cuda-sys/loader: privileged_process_takes_no_file_or_folder_from_the_environment",
    ]),
    ("ELF's symbol tables", &[
        "cuda-sys/loader: renamed::copy_with_any_name_is_known_by_its_contents",
    ]),
    ("link stubs", &[
        "cuda-sys/loader: link_stub_is_reported_as_a_stub",
        "cuda-sys/loader: stub_ahead_of_the_driver_is_passed_over",
        "cuda-sys/loader: stub_in_the_process_is_passed_over",
    ]),
    ("links that any user may make", &[
        "jit: cache_keys::link_that_is_pointed_elsewhere_misses",
    ]),
    ("Unix's file modes and limits", &[
        "jit: cache_permissions::folder_that_cannot_be_written_gives_its_hits_and_compiles_the_rest",
        "jit: cache_permissions::full_disk_gives_the_right_kernel_and_leaves_no_file",
        "jit: cache_permissions::it_is_private_and_trusts_nothing_that_another_user_could_write",
    ]),
];
