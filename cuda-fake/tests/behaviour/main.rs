//! The fake, through the raw driver API. Each test runs in a process of its own.

#[macro_use]
mod raw_calls;

mod fixture;
mod graph_fixture;
mod race_fixture;
mod race_model;

mod control;
mod cubins;
mod graph_attributes;
mod graph_children;
mod graph_events;
mod graph_memory;
mod graph_queries;
mod graphs;
mod green;
mod images;
mod lifetimes;
mod memory;
mod ordering;
mod race_programs;
mod races;
