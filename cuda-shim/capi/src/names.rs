//! Lists of names.

use std::ffi::{CString, c_char, c_int};

use crate::boundary::{invalid, need, run, value};
use crate::objects::cushim_names;

/// Strings that end with a NUL.
pub struct Names(Vec<CString>);

impl From<Vec<String>> for Names {
    fn from(names: Vec<String>) -> Self {
        Self(names.iter().map(|name| for_c(name)).collect())
    }
}

/// A symbol's name never holds a NUL.
pub(crate) fn for_c(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}

/// How many names there are.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_names_len(names: Option<&cushim_names>) -> usize {
    value(|| Ok(need!(names).0.len()))
}

/// A name, which lasts as long as the list. Past the end, null with an error's text.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_names_get(names: Option<&cushim_names>, index: usize) -> *const c_char {
    value(|| {
        let names = &need!(names).0;
        match names.get(index) {
            Some(name) => Ok(name.as_ptr()),
            None => invalid!("`index` is {index}, and there are {} names", names.len()),
        }
    })
}

/// Frees the list.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_names_destroy(names: Option<Box<cushim_names>>) -> c_int {
    run(|| {
        drop(names);
        Ok(())
    })
}
