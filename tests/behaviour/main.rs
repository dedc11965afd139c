//! What the shim does, on the fake by default and on a GPU with `CUSHIM_TEST_GPU=1`.

#[path = "../runner/live_heap.rs"]
mod live_heap;
#[path = "../runner/mod.rs"]
mod runner;
#[macro_use]
#[path = "../../cuda-fake/tests/behaviour/raw_calls.rs"]
mod raw_calls;

mod argument_lists;
mod bare_pointers;
mod barriers;
mod batch_attributes;
mod batch_events;
mod batch_library;
mod batch_misses;
mod batch_options;
mod batch_patching;
mod batch_results;
mod batches;
mod callbacks;
mod captured_work;
mod contexts;
mod copies;
mod devices;
mod driver_arrays;
mod driver_copy_updates;
mod driver_fixture;
mod driver_graphs;
mod driver_green;
mod driver_modules;
mod driver_sharing;
mod driver_streams;
mod errors;
mod exit;
mod fixture;
mod fork;
mod graphs;
mod green_contexts;
mod growing_buffer;
mod images;
mod ipc;
mod launches;
mod libraries;
mod memory;
mod modules;
mod occupancy;
mod order;
mod pointer_ranges;
mod pointers;
mod releases;
mod reset;
mod runtime_reset;
mod sharing;
mod stream_calls;
mod stream_ordered;
mod streams;
mod stress;
mod tensor_maps;
mod transfers;
mod virtual_memory;
