//! The functions in NVIDIA's headers as gcc sees them. This shares no code with the generator,
//! so it can check the generator's output.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result};
use regex::Regex;
use xshell::{Shell, cmd};

use crate::generate::bindings::toolkit::{Api, PER_THREAD, Toolkit};

pub struct Prototypes {
    /// The parameter types of each symbol that the header selects, with either default stream.
    pub symbols: BTreeMap<String, Vec<String>>,
    /// The symbol behind each name that a macro renames, with the legacy default stream.
    pub renamed: BTreeMap<String, String>,
}

pub fn read(toolkit: &Toolkit, api: Api) -> Result<Prototypes> {
    let sh = Shell::new()?;
    let scratch = sh.create_temp_dir()?;
    let listing = scratch.path().join("prototypes");
    let (includes, header) = (&toolkit.includes(), toolkit.header(api));

    let prototype = Regex::new(r"(?m)/nvidia/.*\*/ extern .*\b((?:cu|nv|__nv)\w+) \((.*)\);$")?;
    // A callback has commas of its own, in parentheses.
    let parameter = Regex::new(r"(?:\([^)]*\)|[^,(])+")?;
    let mut symbols = BTreeMap::new();
    for stream in [None, Some(PER_THREAD)] {
        cmd!(sh, "gcc -xc -w -fsyntax-only -aux-info {listing} {includes...} {stream...} {header}")
            .quiet()
            .run()?;
        for found in prototype.captures_iter(&sh.read_file(&listing)?) {
            let parameters = parameter.find_iter(&found[2]).map(|ty| ty.as_str().trim());
            let parameters = parameters.filter(|ty| *ty != "void").map(String::from);
            symbols.insert(found[1].to_owned(), parameters.collect());
        }
    }

    let macros = cmd!(sh, "gcc -xc -E -dM {includes...} {header}").read()?;
    let renamed = Regex::new(r"(?m)^#define (cu\w+) (?:__CUDA\w+\()?(cu\w+)\)?$")?
        .captures_iter(&macros)
        .filter(|found| found[1] != found[2] && symbols.contains_key(&found[2]))
        .map(|found| (found[1].to_owned(), found[2].to_owned()))
        .collect();
    Ok(Prototypes { symbols, renamed })
}

/// The CUDA versions in which each driver function gained a form, from `cudaTypedefs.h`.
pub struct History(BTreeMap<String, BTreeSet<u32>>);

impl History {
    pub fn read(toolkits: &[&Toolkit]) -> Result<Self> {
        let typedef = Regex::new(r"\*\s*PFN_(cu\w+)_v(\d{4,})(?:_pt(?:sz|ds))?\)")?;
        let mut forms = BTreeMap::<_, BTreeSet<_>>::new();
        for package in toolkits.iter().flat_map(|toolkit| toolkit.packages()) {
            for name in ["cudaTypedefs.h", "cudaProfilerTypedefs.h"] {
                let path = package.join("include").join(name);
                if path.exists() {
                    for found in typedef.captures_iter(&fs::read_to_string(path)?) {
                        forms.entry(found[1].to_owned()).or_default().insert(found[2].parse()?);
                    }
                }
            }
        }
        // Version 7000 only marks the arrival of the per-thread default stream.
        for versions in forms.values_mut().filter(|versions| versions.first() < Some(&7000)) {
            versions.remove(&7000);
        }
        Ok(Self(forms))
    }

    /// The version, such as 12080, of the first driver that exports `symbol`.
    pub fn since(&self, symbol: &str) -> Result<u32> {
        let name = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let (function, form) = match name.rsplit_once("_v") {
            Some((function, form)) if !self.0.contains_key(name) => (function, form.parse()?),
            _ => (name, 1),
        };
        let version = self.0.get(function).and_then(|versions| versions.iter().nth(form - 1));
        version.copied().with_context(|| format!("cudaTypedefs.h does not date {symbol}"))
    }
}
