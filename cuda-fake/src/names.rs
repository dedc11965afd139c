//! The names of the driver's symbols, and the version that added each.

macro_rules! versions {
    ($($name:ident $since:literal,)*) => {
        const VERSIONS: &[(&str, u32)] = &[$((stringify!($name), $since)),*];
    };
}
with_driver_symbols!(versions);

pub fn is_per_thread(symbol: &str) -> bool {
    symbol.ends_with("_ptsz") || symbol.ends_with("_ptds")
}

/// `cuMemcpyHtoD` for `cuMemcpyHtoD_v2_ptds`.
pub fn plain_name(symbol: &str) -> &str {
    symbol.split('_').next().unwrap_or(symbol)
}

/// The driver version that first had `symbol`, which must be exported.
pub const fn since(symbol: &str) -> u32 {
    let (symbol, mut index) = (symbol.as_bytes(), 0);
    loop {
        let (name, mut same) = (VERSIONS[index].0.as_bytes(), 0);
        while name.len() == symbol.len() && same < name.len() && name[same] == symbol[same] {
            same += 1;
        }
        if same == symbol.len() {
            return VERSIONS[index].1;
        }
        index += 1;
    }
}

/// Whether `function` names `symbol`: as itself, as the plain name of all its forms, or as `*`.
pub fn names(function: &str, symbol: &str) -> bool {
    ["*", symbol, plain_name(symbol)].contains(&function)
}

/// Refuses a `function` that [`names`] no symbol.
pub fn require_function(function: &str) -> Result<(), String> {
    if VERSIONS.iter().any(|(symbol, _)| names(function, symbol)) {
        return Ok(());
    }
    Err(format!("the driver has no function called {function:?}; name one, or * for any"))
}
