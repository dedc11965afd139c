//! Links device code with nvJitLink.

use std::ffi::CString;
use std::fmt;
use std::path::PathBuf;

use super::cache::{self, Slot};
use super::compiled::{Caching, Compiled, Symbols};
use super::compiler::Compiler;
use super::link_inputs::{self, Input};
use super::nvjitlink::{CALL, run};
use super::{Target, options, target};
use crate::error::{c_string, refuse};
use crate::{Context, Module, Result};

/// Several pieces of device code, and how to link them into one module.
#[derive(Clone, Default)]
pub struct Linker {
    inputs: Vec<(String, Vec<u8>)>,
    symbols: Symbols,
    options: Vec<String>,
    cache: cache::Settings,
}

impl Linker {
    /// A linker with no inputs.
    #[doc(alias = "nvJitLinkCreate")]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a program that was compiled to [`Relocatable`](super::Output::Relocatable) or
    /// [`Lto`](super::Output::Lto). Its instantiated names carry over.
    pub fn add(&mut self, compiled: &Compiled) -> &mut Self {
        self.symbols.0.extend_from_slice(&compiled.product.symbols.0);
        // SAFETY: it is a compiler's output.
        unsafe { self.add_image(&*compiled.name, compiled.image()) }
    }

    /// Adds PTX, a relocatable cubin or fatbin, LTO IR, or an object or static library from nvcc.
    /// Messages call it `name`.
    ///
    /// # Safety
    /// The image is a compiler's output or valid PTX. Its structure is checked, but for LTO IR's,
    /// and the linker trusts the rest.
    #[doc(alias = "nvJitLinkAddData")]
    pub unsafe fn add_image(
        &mut self,
        name: impl Into<String>,
        image: impl Into<Vec<u8>>,
    ) -> &mut Self {
        self.inputs.push((name.into(), image.into()));
        self
    }

    /// Adds one of nvJitLink's options. `-lto` is added for an input that has only LTO IR.
    pub fn option(&mut self, option: impl Into<String>) -> &mut Self {
        self.options.push(option.into());
        self
    }

    /// As [`Program::cache_dir`](super::Program::cache_dir).
    pub fn cache_dir(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.cache.folder = Some(path.into());
        self
    }

    /// As [`Program::cache_limit`](super::Program::cache_limit).
    pub fn cache_limit(&mut self, bytes: u64) -> &mut Self {
        self.cache.limit = Some(bytes);
        self
    }

    /// Links for the context's device, and loads the result.
    #[track_caller]
    pub fn load(&self, context: &Context) -> Result<Module> {
        self.link_for(context)?.load(context)
    }

    /// Links a cubin for the context's device.
    #[track_caller]
    pub fn link_for(&self, context: &Context) -> Result<Compiled> {
        self.link(target::of_device(context)?)
    }

    /// Links a cubin for a target such as `sm_90`. It needs no driver.
    #[doc(alias = "nvJitLinkComplete")]
    #[track_caller]
    pub fn link(&self, target: Target) -> Result<Compiled> {
        if self.inputs.is_empty() {
            refuse!(InvalidArgument, CALL, "the linker has no inputs; add some first");
        }
        if !target.to_string().starts_with("sm_") {
            refuse!(
                InvalidArgument,
                CALL,
                "a link gives machine code, which {target} is not; name one like sm_90"
            );
        }
        let effects = options::effects(CALL, &self.options)?;
        let mut inputs = Vec::new();
        for (name, bytes) in &self.inputs {
            inputs.push(Input::check(name, bytes, target)?);
        }
        let mut options = vec![c_string(CALL, "", format!("-arch={target}"))?];
        options.extend(inputs.iter().any(|it| it.needs_lto).then(|| c"-lto".into()));
        for option in &self.options {
            options.push(c_string(CALL, "an option", option.as_str())?);
        }
        let compiler = Compiler::nvjitlink(CALL)?;
        let slot = self.cache.slot(compiler, &effects, |key| {
            key.add_all(self.inputs.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]));
            key.add_all(options.iter().map(CString::as_bytes));
        })?;
        let name = self.inputs.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(" + ");
        let (mut product, caching) = match slot.as_ref().ok().and_then(Slot::get) {
            Some(product) => (product, Caching::Hit),
            None => {
                link_inputs::require_single_definitions(&inputs)?;
                let product =
                    run(compiler, &inputs, &options, target).map_err(|it| it.about(&name))?;
                let stored = slot.and_then(|slot| slot.put(&product, Vec::new()));
                (product, stored.map_or_else(Caching::NotStored, |()| Caching::Stored))
            }
        };
        product.symbols = self.symbols.clone();
        Ok(Compiled { name, target, compiler, product, caching })
    }
}

impl fmt::Debug for Linker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linker")
            .field("inputs", &self.inputs.iter().map(|(name, _)| name).collect::<Vec<_>>())
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
