//! CUDA C++ source, and how to compile it.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use super::byte_order_marks::{self, StandIns};
use super::cache::{self, Dependencies, Slot};
use super::compiled::{Caching, Compiled, Product};
use super::compiler::Compiler;
use super::cuda_headers::CudaHeaders;
use super::includes::{self, Includes, SearchPath};
use super::nvrtc::{CALL, File, Rejection, Request};
use super::options::{self, Effects};
use super::spelling;
use super::text::{self, bytes_of};
use super::{Target, target};
use crate::error::{c_string, refuse};
use crate::{Context, Error, Module, Result};

/// Variables that some release of NVRTC reads.
const CHANGE_THE_OUTPUT: [&str; 2] = ["NVRTC_APPEND_FLAGS", "NV_NVVM_VERSION"];

/// What a program is compiled to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Output {
    /// Code that is ready to load.
    #[default]
    Loadable,
    /// Code for a [`Linker`](super::Linker), which may use what other inputs define.
    Relocatable,
    /// LTO IR for a [`Linker`](super::Linker), which optimises it with its other inputs.
    Lto,
}

/// CUDA C++ source, and how to compile it. Nothing is checked or read until it is compiled.
#[derive(Clone)]
pub struct Program {
    name: PathBuf,
    source: Vec<u8>,
    headers: Vec<(String, Vec<u8>)>,
    include_dirs: Vec<PathBuf>,
    options: Vec<String>,
    names: Vec<String>,
    output: Output,
    cache: cache::Settings,
}

impl Program {
    /// Messages call the source `name`, and `#include "..."` looks first in that path's folder.
    /// The file itself is not read.
    #[doc(alias = "nvrtcCreateProgram")]
    pub fn new(name: impl Into<PathBuf>, source: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            source: source.into(),
            headers: Vec::new(),
            include_dirs: Vec::new(),
            options: Vec::new(),
            names: Vec::new(),
            output: Output::default(),
            cache: cache::Settings::default(),
        }
    }

    /// Adds one of NVRTC's options, such as `--use_fast_math` or `-std=c++20`.
    pub fn option(&mut self, option: impl Into<String>) -> &mut Self {
        self.options.push(option.into());
        self
    }

    /// Defines a macro.
    pub fn define(&mut self, name: &str, value: impl fmt::Display) -> &mut Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Adds a folder to look for headers in. CUDA's own folders are found, and come last.
    pub fn include_dir(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.include_dirs.push(path.into());
        self
    }

    /// Gives the text of `#include "name"`, which wins over any file and any earlier text.
    pub fn header(&mut self, name: impl Into<String>, text: impl Into<Vec<u8>>) -> &mut Self {
        let name = name.into();
        self.headers.retain(|(earlier, _)| *earlier != name);
        self.headers.push((name, text.into()));
        self
    }

    /// Compiles a kernel such as `reduce<float, 256>` or a variable such as `&tables::sines`, and
    /// lets the module find it by that name.
    #[doc(alias = "nvrtcAddNameExpression")]
    pub fn instantiate(&mut self, name: impl Into<String>) -> &mut Self {
        self.names.push(name.into());
        self
    }

    /// Chooses between code to load and code to link.
    pub fn output(&mut self, output: Output) -> &mut Self {
        self.output = output;
        self
    }

    /// Keeps the cache under this folder, whatever `CUSHIM_CACHE_DIR` says.
    pub fn cache_dir(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.cache.folder = Some(path.into());
        self
    }

    /// Bounds the cache, whatever `CUSHIM_CACHE_LIMIT` says. Zero turns it off.
    pub fn cache_limit(&mut self, bytes: u64) -> &mut Self {
        self.cache.limit = Some(bytes);
        self
    }

    /// Compiles for the context's device, and loads the result.
    #[track_caller]
    pub fn load(&self, context: &Context) -> Result<Module> {
        self.compile_for(context)?.load(context)
    }

    /// Compiles machine code for the context's device, with all its features: `sm_90a` for an H100.
    #[track_caller]
    pub fn compile_for(&self, context: &Context) -> Result<Compiled> {
        self.compile(target::for_nvrtc(CALL, Compiler::nvrtc(CALL)?, context)?)
    }

    /// Compiles a cubin for `sm_90`, PTX for `compute_90`, or LTO IR for `lto_90`. It needs no driver.
    #[doc(alias = "nvrtcCompileProgram")]
    #[track_caller]
    pub fn compile(&self, target: Target) -> Result<Compiled> {
        let effects = options::effects(CALL, &self.options)?;
        let compiler = Compiler::nvrtc(CALL)?;
        let cuda = CudaHeaders::get(compiler);
        let request = self.request(target, &effects, cuda)?;
        let slot = self.slot(compiler, &request, &effects)?;
        let (product, caching) = match slot.as_ref().ok().and_then(Slot::get) {
            Some(product) => (product, Caching::Hit),
            None => {
                target::require_known(CALL, compiler, target)?;
                self.require_reachable(&effects)?;
                match build(request, &self.search_path(effects, cuda), slot)? {
                    Ok(built) => built,
                    Err(rejection) => return Err(self.explain(rejection, target, cuda)),
                }
            }
        };
        Ok(Compiled {
            name: self.name.to_string_lossy().into(),
            target,
            compiler,
            product,
            caching,
        })
    }

    #[track_caller]
    fn request(
        &self,
        target: Target,
        effects: &Effects,
        cuda: &CudaHeaders,
    ) -> Result<Request<'_>> {
        let mut options = vec![c_string(CALL, "", target.nvrtc_option())?];
        match if target.is_lto() { Output::Lto } else { self.output } {
            Output::Loadable => {}
            Output::Relocatable => options.push(c"-rdc=true".into()),
            Output::Lto => options.push(c"-dlto".into()),
        }
        let include =
            |folder: &PathBuf| [b"--include-path=", bytes_of(&spelling::path(folder))].concat();
        let given = self.options.iter().enumerate().map(|(index, option)| {
            match effects.include_folders.iter().find(|(at, _)| *at == index) {
                Some((_, folder)) => spelling::option(option, folder),
                None => option.as_bytes().to_vec(),
            }
        });
        let (own, of_cuda) = (self.include_dirs.iter(), cuda.folders.iter());
        for option in own.map(include).chain(given).chain(of_cuda.map(include)) {
            options.push(c_string(CALL, "an option or an include folder", option)?);
        }
        let mut headers = Vec::new();
        for (name, text) in &self.headers {
            headers.push(file(name.as_ref(), text)?);
        }
        let mut source = file(&spelling::source(&self.name), &self.source)?;
        spelling::restore_name(&mut source, &self.name);
        Ok(Request { source, headers, options, names: &self.names })
    }

    fn own_folders<'a>(&'a self, effects: &'a Effects) -> impl Iterator<Item = &'a PathBuf> {
        self.include_dirs.iter().chain(effects.include_folders.iter().map(|(_, folder)| folder))
    }

    /// NVRTC would go on to the next folder, and might find another header of the same name.
    #[track_caller]
    fn require_reachable(&self, effects: &Effects) -> Result<()> {
        let beside = includes::folder_of(&self.name);
        match self.own_folders(effects).chain([&beside]).find_map(|it| spelling::obstacle(it)) {
            Some(obstacle) => refuse!(InvalidArgument, CALL, "{obstacle}"),
            None => Ok(()),
        }
    }

    /// In the order of the request's options.
    fn search_path(&self, effects: Effects, cuda: &CudaHeaders) -> SearchPath {
        let mut of_source = Vec::from_iter(effects.pre_includes.then(PathBuf::new));
        of_source.push(includes::folder_of(&spelling::source(&self.name)));
        let folders = self.own_folders(&effects).chain(&cuda.folders);
        let folders = folders.map(|folder| spelling::path(folder).into()).collect();
        SearchPath { of_source, folders }
    }

    /// The request's place in the cache, or why it has none.
    #[track_caller]
    fn slot(
        &self,
        nvrtc: &Compiler,
        request: &Request,
        effects: &Effects,
    ) -> Result<Result<Slot, String>> {
        if let Some(variable) = CHANGE_THE_OUTPUT.iter().find(|name| env::var_os(name).is_some()) {
            return Ok(Err(format!("{variable} is set")));
        }
        self.cache.slot(nvrtc, effects, |key| {
            let files = [&request.source].into_iter().chain(&request.headers);
            key.add_all(files.flat_map(|file| [file.name.as_bytes(), file.text.as_bytes()]));
            key.add_all(request.options.iter().map(CString::as_bytes));
            key.add_all(request.names);
        })
    }

    #[track_caller]
    fn explain(
        &self,
        Rejection { status, log }: Rejection,
        target: Target,
        cuda: &CudaHeaders,
    ) -> Error {
        let (name, kind, status) = (self.name.display(), status.kind(), status.message());
        let mut message = format!("{name} did not compile for {target} [{status}]:\n{log}");
        if log.contains("open source file") {
            let obstacles = cuda.folders.iter().filter_map(|folder| spelling::obstacle(folder));
            message.extend(obstacles.map(|obstacle| format!("\n{obstacle}")));
            message += "\nNVRTC has no standard C or C++ headers; include libcu++'s, such as <cuda/std/cstdint>";
        }
        if log.contains("open source file") && !cuda.missing.is_empty() {
            message += &format!(
                "\nIf that header is CUDA's: some of those were not found. Set CUDA_HOME to a \
                 toolkit of NVRTC's major version, or `pip install {}`",
                cuda.missing.join(" ")
            );
        }
        Error::new(kind, CALL, message)
    }
}

#[track_caller]
fn file(name: &Path, text: &[u8]) -> Result<File> {
    if name.as_os_str().is_empty() {
        refuse!(InvalidArgument, CALL, "a source or a header has an empty name; give it one");
    }
    let text = text::source(CALL, name, text)?;
    Ok(File { name: c_string(CALL, "a file's name", bytes_of(name))?, text })
}

/// Runs NVRTC, and stores the result if all that it depends on is known.
#[track_caller]
fn build(
    mut request: Request,
    search: &SearchPath,
    slot: Result<Slot, String>,
) -> Result<Result<(Product, Caching), Rejection>> {
    let watch = slot.and_then(|slot| Ok((Dependencies::watch(&slot, search)?, slot)));
    let mut list = watch.as_ref().ok().map(|(watch, _)| watch.list().to_owned());
    let (mut stand_ins, mut spare_list) = (StandIns::default(), None);
    let (product, includes, meanings) = loop {
        let outcome = request.run(&list.as_deref().map_or(Vec::new(), includes::options))?;
        let includes = list.as_deref().map(Includes::read).unwrap_or_default();
        let meanings = stand_ins.meanings(&includes, search)?;
        let rejection = match outcome {
            Ok(product) => break (product, includes, meanings),
            Err(rejection) => rejection,
        };
        if byte_order_marks::are_suspected(&rejection.log) {
            if stand_ins.add(&mut request, &includes, search)? {
                continue;
            }
            // With no cache, the headers are listed only now that there is a need to.
            if list.is_none()
                && spare_list.is_none()
                && let Ok(file) = tempfile::NamedTempFile::new()
            {
                list = Some(spare_list.insert(file).path().to_owned());
                continue;
            }
        }
        // The list itself may be the cause, as on a full disk.
        if includes.is_whole || list.take().is_none() {
            return Ok(Err(rejection));
        }
    };
    let stored = watch.and_then(|(watch, slot)| {
        slot.put(&product, watch.finish(&request, &includes, search, meanings)?)
    });
    Ok(Ok((product, stored.map_or_else(Caching::NotStored, |()| Caching::Stored))))
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("name", &self.name)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
