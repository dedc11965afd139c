//! What a compile or a link gives.

use std::fmt;

use super::Target;
use super::compiler::Compiler;
use crate::error::refuse;
use crate::{Context, ErrorKind, Module, Result};

/// How LTO IR starts.
pub(super) const LTO_MAGIC: [u8; 4] = [0xed, 0x43, 0x4e, 0x7f];

/// C++ names, each with its mangled symbol.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Symbols(pub(super) Vec<(String, String)>);

impl Symbols {
    /// Spaces don't count, nor does the `&` that a variable is asked for with.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|it| !it.is_whitespace()).skip_while(|it| *it == '&')
        }
        let found = self.0.iter().find(|(known, _)| letters(known).eq(letters(name)));
        found.map(|(_, symbol)| symbol.as_str())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(name, _)| name)
    }
}

/// The compiler's output, which is what the cache keeps.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Product {
    pub image: Vec<u8>,
    pub log: String,
    pub symbols: Symbols,
}

#[derive(Clone)]
pub(super) enum Caching {
    Hit,
    Stored,
    NotStored(String),
}

/// Device code from a [`Program`](super::Program) or a [`Linker`](super::Linker).
#[derive(Clone)]
pub struct Compiled {
    pub(super) name: String,
    pub(super) target: Target,
    pub(super) compiler: &'static Compiler,
    pub(super) product: Product,
    pub(super) caching: Caching,
}

impl Compiled {
    /// A cubin, PTX with a final NUL, or LTO IR.
    pub fn image(&self) -> &[u8] {
        &self.product.image
    }

    /// The warnings and remarks, or nothing. The cache keeps them too.
    pub fn log(&self) -> &str {
        &self.product.log
    }

    /// What it was compiled for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The mangled symbol of a name that was given to [`instantiate`](super::Program::instantiate).
    #[doc(alias = "nvrtcGetLoweredName")]
    pub fn symbol(&self, name: &str) -> Option<&str> {
        self.product.symbols.get(name)
    }

    /// Whether it came from the cache, with no compiler run.
    pub fn is_from_cache(&self) -> bool {
        matches!(self.caching, Caching::Hit)
    }

    /// Why it is not in the cache, if it is not.
    pub fn why_not_cached(&self) -> Option<&str> {
        match &self.caching {
            Caching::NotStored(reason) => Some(reason),
            Caching::Hit | Caching::Stored => None,
        }
    }

    /// Loads it. The module finds kernels and variables by their instantiated names too.
    #[track_caller]
    pub fn load(&self, context: &Context) -> Result<Module> {
        let Self { name, compiler, .. } = self;
        if self.image().starts_with(&LTO_MAGIC) {
            refuse!(BadImage, "cuModuleLoadDataEx", "{name} is LTO IR; give it to a linker first");
        }
        // SAFETY: it is a compiler's output. One from the cache is this user's, with its checksum.
        match unsafe { Module::load_whole(context, self.image()) } {
            Ok(mut module) => {
                module.symbols = self.product.symbols.clone();
                Ok(module)
            }
            Err(error) => {
                let driver = crate::driver_version().ok().map(|version| version / 1000);
                let is_refusal =
                    matches!(error.kind(), ErrorKind::Driver(_) | ErrorKind::ImageMismatch);
                if !is_refusal || driver.is_none() || compiler.major() <= driver {
                    let error = error.about(name);
                    return Err(match error.kind() {
                        ErrorKind::ImageMismatch => error.because(
                            "at run time, `compile_for` or `link_for` picks the context's target",
                        ),
                        _ => error,
                    });
                }
                Err(error.because(format_args!(
                    "{name} was built by {compiler}, and the driver is for CUDA 12; upgrade the \
                     driver, or install that library of CUDA 12 ({})",
                    compiler.install(driver)
                )))
            }
        }
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("name", &self.name)
            .field("target", &self.target)
            .field("size", &self.image().len())
            .field("is_from_cache", &self.is_from_cache())
            .finish_non_exhaustive()
    }
}
