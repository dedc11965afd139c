//! Loading images into a context, on their own or as a library's.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, error};
use crate::image::{self, Entry, Image, Machine, Variable};
use crate::state::block::Kind;
use crate::state::module::{Function, Module};

impl Driver {
    pub fn machine(&self, device: usize) -> Machine {
        Machine { arch: self.arch(device), driver_version: self.config.driver_version }
    }

    /// The image's kernels or, if those can't be read, the registered ones.
    pub fn entries(&self, image: &Image) -> Vec<Entry> {
        let registered = self.kernels.iter().filter_map(|(name, kernel)| {
            // A size is a multiple of its type's alignment, so this alignment is enough.
            let aligned = |size: &usize| (*size, 1 << size.trailing_zeros().min(6));
            let sizes = kernel.argument_sizes.as_ref();
            let parameters = sizes.map(|sizes| image::lay_out(sizes.iter().map(aligned)));
            Some(Entry { parameters, ..Entry::new(CString::new(name.as_str()).ok()?) })
        });
        image.entries.clone().unwrap_or_else(|| registered.collect())
    }

    /// `library` is the one whose module this is.
    pub fn add_module(
        &mut self,
        context: usize,
        image: &Image,
        library: Option<usize>,
    ) -> Result<usize> {
        let (device, is_unread) = (self.device_of(context)?, image.entries.is_none());
        let is_built_in =
            |entry: &Entry| crate::patcher::named(&entry.name.to_string_lossy()).is_some();
        let is_patcher = image.entries.iter().flatten().any(is_built_in);
        let (mut variables, mut functions) = (BTreeMap::new(), Vec::new());
        match library {
            Some(library) => {
                let library = self.libraries.get(library)?;
                variables.clone_from(&library.managed);
                for &handle in &library.kernels {
                    let kernel = self.library_kernels.get(handle)?;
                    let set = kernel.attributes.iter().filter(|((on, _), _)| *on == device);
                    let inherited =
                        set.map(|((_, attribute), value)| (*attribute, *value)).collect();
                    functions.push((kernel.entry.clone(), Some(handle), inherited));
                }
            }
            None => {
                let own = |entry| (Arc::new(entry), None, BTreeMap::new());
                functions.extend(self.entries(image).into_iter().map(own));
            }
        }
        let new =
            Module { context, library, variables, functions: Vec::new(), is_unread, is_patcher };
        let module = self.modules.insert(new);
        for (entry, kernel, inherited) in functions {
            let new =
                Function { context, module, entry, kernel, inherited, attributes: BTreeMap::new() };
            let function = self.functions.insert(new);
            self.modules.get_mut(module)?.functions.push(function);
        }
        for variable in image.variables.iter().filter(|it| !it.managed || library.is_none()) {
            let added = self.add_variable(variable, device, Some(context));
            let address = added.inspect_err(|_| drop(self.remove_module(module)))?;
            self.modules.get_mut(module)?.variables.insert(variable.name.clone(), address);
        }
        Ok(module)
    }

    pub fn add_variable(
        &mut self,
        variable: &Variable,
        device: usize,
        context: Option<usize>,
    ) -> Result<u64> {
        let kind = if variable.managed { Kind::Managed } else { Kind::Device };
        self.check_room(device, variable.size)?;
        let block = self.memory.allocate(kind, variable.size, device, context)?;
        block.is_variable = true;
        // SAFETY: these are the new block's bytes.
        let bytes = unsafe { std::slice::from_raw_parts_mut(block.data as *mut u8, block.size) };
        bytes.fill(0);
        bytes[..variable.initial.len()].copy_from_slice(&variable.initial);
        Ok(block.address)
    }

    pub fn remove_module(&mut self, module: usize) -> Result {
        let module = self.modules.remove(module)?;
        for address in module.variables.into_values() {
            // A library's managed variables have no context, and go with the library.
            if self.memory.find(address).is_some_and(|block| block.context.is_some()) {
                self.memory.free(address);
            }
        }
        module.functions.into_iter().try_for_each(|it| self.functions.remove(it).map(drop))
    }

    /// The library's module in a context, which is loaded at its first use there.
    pub fn library_module(&mut self, library: usize, context: usize) -> Result<usize> {
        let image = &self.libraries.get(library)?.images[self.device_of(context)?];
        let is_loaded =
            |module: &Module| module.library == Some(library) && module.context == context;
        if let Some((module, _)) = self.modules.iter().find(|(_, module)| is_loaded(module)) {
            return Ok(module);
        }
        let image = image.clone()?;
        self.add_module(context, &image, Some(library))
    }

    pub fn kernel_function(&mut self, kernel: usize, context: usize) -> Result<CUfunction> {
        let module = self.library_module(self.library_kernels.get(kernel)?.library, context)?;
        let is_it =
            |it: &&usize| self.functions.find(**it).is_some_and(|it| it.kernel == Some(kernel));
        let function = self.modules.get(module)?.functions.iter().find(is_it);
        Ok(*function.expect("a library's module has each of its kernels") as CUfunction)
    }

    /// For the calls that take a `CUkernel` in place of a function. A null context is the current one.
    pub fn function_or_kernel(
        &mut self,
        handle: CUfunction,
        context: CUcontext,
    ) -> Result<CUfunction> {
        match self.library_kernels.find(handle as usize) {
            Some(_) => self.kernel_function(handle as usize, self.active(context)?),
            None => Ok(handle),
        }
    }

    /// For the calls that don't. The real driver tells the two apart, so that is no misuse.
    pub fn function(&self, handle: CUfunction) -> Result<&Function> {
        match self.library_kernels.find(handle as usize) {
            Some(_) => {
                Err(error!(CUDA_ERROR_INVALID_HANDLE, "{handle:p} is a CUkernel, not a function"))
            }
            None => self.functions.get(handle as usize),
        }
    }
}
