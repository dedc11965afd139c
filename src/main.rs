//! The `cushim` command.

fn main() {}
