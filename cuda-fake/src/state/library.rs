//! Libraries, which belong to no context, and their kernels.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::sync::Arc;

use crate::error::Result;
use crate::image::{Entry, Image};

pub struct Library {
    /// What each device makes of the image. A failure shows at the first use.
    pub images: Vec<Result<Image>>,
    pub kernels: Vec<usize>,
    /// The managed variables, which all contexts share.
    pub managed: BTreeMap<String, u64>,
}

pub struct LibraryKernel {
    pub library: usize,
    pub entry: Arc<Entry>,
    /// Those that were set, by device and attribute.
    pub attributes: BTreeMap<(usize, c_uint), i32>,
}
