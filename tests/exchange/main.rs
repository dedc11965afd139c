//! DLPack and Arrow, on the fake or a GPU.

mod arrow;
mod dlpack;
mod fixture;
#[path = "../rig/mod.rs"]
mod rig;
