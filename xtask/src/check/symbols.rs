//! Every function against NVIDIA's headers as gcc reads them, and against the real libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

use super::prototypes::{self, History, Prototypes};
use super::sys_probe;
use crate::generate::bindings::FOLDER;
use crate::generate::bindings::toolkit::{Api, COMPILERS, CUDA_12_0, CUDA_12_9, CUDA_13, Toolkit};
use crate::generate::files_under;
use crate::tools;

pub const DRIVER: &str = "cuda-compat-impl=595.45.04";

/// Functions that differ between the major versions only inside a struct that they point to.
const DIFFER_BY_STRUCT: [&str; 3] =
    ["cudaChooseDevice", "cudaCreateTextureObject", "cudaPointerGetAttributes"];

/// The symbol and number of parameters that the headers give each Rust function, by its path.
type Calls = BTreeMap<String, (String, usize)>;

pub fn run() -> Result<()> {
    let (v12_0, v12_9, v13) = (CUDA_12_0.fetch()?, CUDA_12_9.fetch()?, CUDA_13.fetch()?);
    let read = |api| -> Result<[Prototypes; 3]> {
        let read = |toolkit| prototypes::read(toolkit, api);
        Ok([read(&v12_0)?, read(&v12_9)?, read(&v13)?])
    };
    let (driver, runtime) = (read(Api::Driver)?, read(Api::Runtime)?);
    let driver_symbols = none_missing_or_invented(Api::Driver, &driver)?;
    none_missing_or_invented(Api::Runtime, &runtime)?;

    let mut new = calls("driver", &driver[2]);
    for (symbol, parameters) in driver.iter().flat_map(|header| &header.symbols) {
        let suffix = if driver[2].renamed.contains_key(symbol) { "_v1" } else { "" };
        new.insert(format!("driver::{symbol}{suffix}"), (symbol.clone(), parameters.len()));
    }
    new.extend(calls("runtime", &runtime[2]));
    let compilers = COMPILERS.iter().map(|release| release.fetch()).collect::<Result<Vec<_>>>()?;
    let mut of_compilers = Vec::new();
    for api in [Api::Nvrtc, Api::NvJitLink] {
        let read = |index: usize| prototypes::read(&compilers[index], api).map(unversioned);
        let headers = [read(0)?, read(1)?, read(2)?];
        let symbols = none_missing_or_invented(api, &headers)?;
        new.extend(headers.iter().flat_map(|header| calls(api.module(), header)));
        of_compilers.push((api, symbols, headers));
    }
    let mut old = calls("v12", &runtime[1]);
    old.extend(calls("v12", &runtime[0]));
    let probe = Probe::build(new.iter().chain(&old))?;
    probe.each_asks_for_its_symbol(&new, 13000)?;
    probe.each_asks_for_its_symbol(&old, 12000)?;
    println!("{} names are each tied to the symbol that the header selects", new.len() + old.len());

    real_driver(&probe, &driver_symbols, &History::read(&[&v12_9, &v13])?)?;
    for (api, symbols, headers) in &of_compilers {
        for (toolkit, header) in compilers.iter().zip(headers) {
            real_compiler(&probe, toolkit, *api, symbols, header)?;
        }
    }
    let [header_12_0, header_12_9, header_13] = &runtime;
    real_runtime(&probe, &v12_0, header_12_0, &foreign("runtime", header_13, header_12_9))?;
    real_runtime(&probe, &v12_9, header_12_9, &foreign("runtime", header_13, header_12_9))?;
    real_runtime(&probe, &v13, header_13, &foreign("v12", header_12_9, header_13))
}

/// The symbols in the generated files, once they are known to be those of the headers.
fn none_missing_or_invented(api: Api, headers: &[Prototypes; 3]) -> Result<BTreeSet<String>> {
    let function = Regex::new(r#"c"(\w+)" fn "#)?;
    let mut bound = BTreeSet::new();
    for file in files_under(&crate::root().join(FOLDER).join(api.module()))? {
        let source = fs::read_to_string(file)?;
        bound.extend(function.captures_iter(&source).map(|found| found[1].to_owned()));
    }
    let declared = headers.iter().flat_map(|header| header.symbols.keys().cloned()).collect();
    let odd: Vec<_> = bound.symmetric_difference(&declared).collect();
    ensure!(odd.is_empty(), "only one of the headers and the bindings has {odd:?}");
    let legacy = headers[2].symbols.keys().filter(|symbol| !symbol.contains("_pt")).count();
    println!("{}: {legacy} functions in CUDA 13, {} symbols in all", api.module(), bound.len());
    Ok(bound)
}

/// Takes `__nvJitLinkCreate_12_0` for `nvJitLinkCreate`, as the header's inline functions do.
fn unversioned(mut header: Prototypes) -> Prototypes {
    let plain = |symbol: &str| symbol.trim_start_matches('_').split('_').next().map(String::from);
    let symbols = header.symbols.into_iter();
    header.symbols = symbols.filter_map(|(symbol, types)| Some((plain(&symbol)?, types))).collect();
    header
}

fn calls(module: &str, header: &Prototypes) -> Calls {
    let names = header.symbols.keys().map(|symbol| (symbol, symbol)).chain(&header.renamed);
    let call = |symbol: &String| (symbol.clone(), header.symbols[symbol].len());
    names.map(|(name, symbol)| (format!("{module}::{name}"), call(symbol))).collect()
}

/// The calls from `header` that `other` lacks or declares differently.
fn foreign(module: &str, header: &Prototypes, other: &Prototypes) -> Vec<String> {
    let differs = |(symbol, parameters): &(&String, &Vec<String>)| {
        other.symbols.get(*symbol) != Some(parameters) || DIFFER_BY_STRUCT.contains(&&symbol[..])
    };
    header.symbols.iter().filter(differs).map(|(symbol, _)| format!("{module}::{symbol}")).collect()
}

fn real_driver(probe: &Probe, symbols: &BTreeSet<String>, history: &History) -> Result<()> {
    let path = tools::conda(&[DRIVER])?.join("cuda-compat/libcuda.so.1");
    let library = Library::Real(path.clone());
    let version: u32 = probe.ask(&library, "version", ["driver"])?[0].1.parse()?;
    let (mut absent, mut faults) = (0, String::new());
    for (symbol, answer) in probe.ask(&library, "find", symbols)? {
        let since = history.since(&symbol)?;
        absent += usize::from(since > version);
        let needs = format!("it needs CUDA {}.{},", since / 1000, since % 1000 / 10);
        let is_missing = answer.starts_with("MissingSymbol") && answer.contains(&needs);
        if !(if since > version { is_missing } else { answer == "ok" }) {
            faults += &format!("\n  {symbol}, from {since}: {answer}");
        }
    }
    ensure!(faults.is_empty(), "driver {version} disagrees with cudaTypedefs.h:{faults}");
    println!("libcuda {version} has every symbol but the {absent} that are newer");
    found_when_renamed(probe, &path, "driver")
}

/// A copy of a real library is found in the process when neither its file nor its soname says what
/// it is. `name` tells the probe which library to ask for.
fn found_when_renamed(probe: &Probe, library: &Path, name: &str) -> Result<()> {
    const DT_SONAME: u8 = 14;
    let (sh, mut bytes) = (Shell::new()?, fs::read(library)?);
    let table = cmd!(sh, "readelf --dynamic {library}").read()?;
    let offset = Regex::new(r"at offset 0x(\w+)")?.captures(&table).context("it has no table")?;
    let mut entries = bytes[usize::from_str_radix(&offset[1], 16)?..].chunks_exact_mut(16);
    let soname = entries.find(|entry| entry[..4] == [DT_SONAME, 0, 0, 0]).context("no soname")?;
    // Starting the name four letters later changes it, and leaves every other string alone.
    let start = u64::from_le_bytes(soname[8..].try_into()?) + 4;
    soname[8..].copy_from_slice(&start.to_le_bytes());
    let scratch = sh.create_temp_dir()?;
    let copy = scratch.path().join("vendored.so");
    fs::write(&copy, bytes)?;
    let (_, answer) = &probe.ask(&Library::Preloaded(copy), "file", [name])?[0];
    ensure!(
        answer.contains("vendored.so"),
        "a renamed {} was not used: {answer}",
        library.display()
    );
    Ok(())
}

fn real_runtime(
    probe: &Probe,
    toolkit: &Toolkit,
    header: &Prototypes,
    foreign: &[String],
) -> Result<()> {
    let (name, library) = (toolkit.name, Library::Real(toolkit.library(Api::Runtime)?));
    for (symbol, answer) in probe.ask(&library, "find", header.symbols.keys())? {
        ensure!(answer == "ok", "libcudart {name}, {symbol}: {answer}");
    }
    for (call, answer) in probe.ask(&library, "call", foreign)? {
        ensure!(answer.starts_with("WrongMajor"), "libcudart {name}, {call}: {answer}");
    }
    let (_, answer) = &probe.ask(&library, "call", ["runtime::cudaGetErrorName"])?[0];
    ensure!(answer == "ok", "libcudart {name}, a call that both majors share: {answer}");
    let (found, refused) = (header.symbols.len(), foreign.len());
    println!("libcudart {name} has all {found} symbols, and {refused} foreign calls are refused");
    found_when_renamed(probe, &toolkit.library(Api::Runtime)?, "cudart")
}

/// The library has all that its own header declares, and says which release it is.
fn real_compiler(
    probe: &Probe,
    toolkit: &Toolkit,
    api: Api,
    symbols: &BTreeSet<String>,
    header: &Prototypes,
) -> Result<()> {
    let (path, name) = (toolkit.library(api)?, format!("{} {}", api.module(), toolkit.name));
    let library = Library::Real(path.clone());
    for (symbol, answer) in probe.ask(&library, "find", symbols)? {
        let expected = if header.symbols.contains_key(&symbol) { "ok" } else { "MissingSymbol" };
        ensure!(answer.starts_with(expected), "{name}, {symbol}: {answer}");
    }
    let version: u32 = probe.ask(&library, "version", [api.module()])?[0].1.parse()?;
    let version = format!("{}.{}", version / 1000, version % 1000 / 10);
    ensure!(version == toolkit.name, "{name} is taken for {version}");
    println!("{name} has all {} symbols of its header", header.symbols.len());
    found_when_renamed(probe, &path, api.module())
}

enum Library {
    Real(PathBuf),
    /// In the process before the search.
    Preloaded(PathBuf),
    /// Reports this version and exports nothing.
    Empty(u32),
}

/// A program that can make every call, with zeroed arguments, through the real loader.
struct Probe(PathBuf);

impl Probe {
    fn build<'a>(calls: impl Iterator<Item = (&'a String, &'a (String, usize))>) -> Result<Self> {
        let mut source = include_str!("symbols_probe.rs.in").to_owned();
        source += "const CALLS: &[(&str, fn())] = &[\n";
        for (path, (_, parameters)) in calls {
            let arguments = vec!["zeroed()"; *parameters].join(", ");
            let call = match path.strip_prefix("v12::") {
                // The inner import hides the outer one wherever CUDA 12 has its own form.
                Some(name) => {
                    format!("use runtime::*; {{ use runtime::v12::*; {name}({arguments}); }}")
                }
                None => format!("{path}({arguments});"),
            };
            source += &format!("({path:?}, || unsafe {{ {call} }}),\n");
        }
        source += "];\n";
        Ok(Self(sys_probe::build("symbols", "main.rs", &source, None)?.join("symbols")))
    }

    /// Pairs each name with the probe's answer.
    fn ask(
        &self,
        library: &Library,
        verb: &str,
        names: impl IntoIterator<Item = impl ToString>,
    ) -> Result<Vec<(String, String)>> {
        let (sh, program): (_, &Path) = (Shell::new()?, &self.0);
        let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
        let input: String = names.iter().map(|name| format!("{verb} {name}\n")).collect();
        let command = cmd!(sh, "{program}").stdin(input);
        let command = match library {
            Library::Real(path) => {
                let libraries = ["DRIVER", "RUNTIME", "NVRTC", "NVJITLINK"];
                command.envs(libraries.map(|name| (format!("CUDA_SYS_{name}"), path)))
            }
            Library::Preloaded(path) => command.env("LD_PRELOAD", path),
            Library::Empty(version) => command.arg(version.to_string()),
        };
        let answers: Vec<_> = command.read()?.lines().map(String::from).collect();
        ensure!(answers.len() == names.len(), "{} answers to {}", answers.len(), names.len());
        Ok(names.into_iter().zip(answers).collect())
    }

    fn each_asks_for_its_symbol(&self, calls: &Calls, version: u32) -> Result<()> {
        for (path, answer) in self.ask(&Library::Empty(version), "call", calls.keys())? {
            let symbol = &calls[&path].0;
            let asked = answer.contains(&format!("does not export {symbol};"));
            ensure!(asked, "{path} should ask CUDA {version} for {symbol}, but: {answer}");
        }
        Ok(())
    }
}
