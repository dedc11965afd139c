//! Every size, alignment, offset and constant in `cuda-sys` against a C compiler's.
//!
//! Both compilers put their numbers in a table, which is read back out of the object file. Nothing
//! is run, so this works for Windows and aarch64 too, and it compiles the crate for them.

mod facts;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use self::facts::Fact;
use super::msrv::{self, CROSS_TARGETS};
use super::sys_probe::{self, Cross};
use crate::generate::bindings::FOLDER;
use crate::generate::bindings::toolkit::{Api, COMPILERS, CUDA_12_9, CUDA_13, Toolkit};

/// The driver has one set of types, CUDA 13's. These are all that have another size,
/// alignment or value in CUDA 12.9; no field has moved. `docs/bindings.md` says what that means.
const DRIVER_CHANGES: &[&str] = &[
    // Versions, counts and a mask.
    "CUDA_VERSION",
    "CU_COREDUMP_LIGHTWEIGHT_FLAGS",
    "CU_DEVICE_ATTRIBUTE_MAX",
    "CU_FUNC_ATTRIBUTE_MAX",
    "CU_JIT_NUM_OPTIONS",
    "CU_LIMIT_MAX",
    // Members of a union of fixed size that grew at the end.
    "CUDA_EVENT_RECORD_NODE_PARAMS",
    "CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2",
    "CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2",
    "CUDA_HOST_NODE_PARAMS_v2",
    "CUgraphNodeParams",
    "CUdevSmResource",
    // More strictly aligned.
    "CUdevResource",
    "CUdevResource_v1",
    "CUtensorMap",
];

/// nvJitLink 12 has no statuses of these names, and its header makes them aliases of broader ones.
const LINKER_CHANGES: &[&str] = &[
    "NVJITLINK_ERROR_ARCH_MISMATCH",
    "NVJITLINK_ERROR_INCOMPATIBLE_OPTIONS",
    "NVJITLINK_ERROR_INCORRECT_INPUT_TYPE",
    "NVJITLINK_ERROR_MISSING_FATBIN",
    "NVJITLINK_ERROR_NULL_INPUT",
    "NVJITLINK_ERROR_OUTDATED_LIBRARY",
];

/// Marks the start of a table in an object file. Each table adds its own index to it.
const MARK: u64 = 0x5e7a_b1e0_c0da_0000;

const C_MACROS: &str = "#include <stddef.h>
#define FIELD_SIZE(type, field) sizeof(((type *)0)->field)
#define VALUE(x) ((unsigned long long)(x) & (sizeof(x) == 4 ? 0xffffffffull : ~0ull))
";

const RUST_MACROS: &str = "#![allow(unused_imports)]
use std::mem::{MaybeUninit, offset_of, transmute_copy};
const fn pointee_size<T>(_: *const T) -> usize { size_of::<T>() }
macro_rules! field_size { ($type:ty, $($field:tt)*) => {{
    let value = MaybeUninit::<$type>::uninit();
    pointee_size(unsafe { &raw const (*value.as_ptr()).$($field)* })
}} }
const fn value<T: Copy>(x: T) -> usize {
    unsafe { if size_of::<T>() == 4 { transmute_copy::<T, u32>(&x) as usize } else { transmute_copy(&x) } }
}
";

struct Table<'a> {
    toolkit: &'a Toolkit,
    api: Api,
    /// The module whose names hide those of the API's own.
    inner: &'static str,
    facts: Vec<Fact>,
    expected_changes: &'static [&'static str],
}

pub fn run() -> Result<()> {
    let (v12, v13) = (CUDA_12_9.fetch()?, CUDA_13.fetch()?);
    let own_in_v12 = fs::read_to_string(crate::root().join(FOLDER).join("runtime/v12.rs"))?;
    let mut tables = Vec::new();
    let compilers = (COMPILERS[1].fetch()?, COMPILERS[2].fetch()?);
    for api in [Api::Driver, Api::Runtime, Api::Nvrtc, Api::NvJitLink] {
        let (v12, v13) =
            if api.is_compiler() { (&compilers.0, &compilers.1) } else { (&v12, &v13) };
        let (inner, own, expected_changes) = match api {
            Api::Driver | Api::Interop => ("driver", "", DRIVER_CHANGES),
            Api::Runtime => ("runtime::v12", own_in_v12.as_str(), &[][..]),
            Api::Nvrtc => ("nvrtc", "", &[][..]),
            Api::NvJitLink => ("nvjitlink", "", LINKER_CHANGES),
        };
        let new = facts::list(v13, api)?;
        let facts = seen_through(facts::list(v12, api)?, &new, own);
        tables.push(Table { toolkit: v12, api, inner, facts, expected_changes });
        let inner = api.module();
        tables.push(Table { toolkit: v13, api, inner, facts: new, expected_changes: &[] });
    }

    let (source, rustc) = (rust_source(&tables), msrv::toolchain()?.join("rustc"));
    for target in [None].into_iter().chain(CROSS_TARGETS.map(Some)) {
        let cross = target.map(|target| Cross { target, rustc: &rustc });
        let rust = sys_probe::build("layouts", "lib.rs", &source, cross)?.join("liblayouts.rlib");
        let name = target.unwrap_or("this machine");
        for (index, table) in tables.iter().enumerate() {
            let rust = numbers(&rust, index, table.facts.len())?;
            table.compare(&table.in_c(target)?, &rust).with_context(|| {
                format!("the {} of CUDA {}, on {name}", table.api.module(), table.toolkit.name)
            })?;
        }
        let count: usize = tables.iter().map(|table| table.facts.len()).sum();
        println!("{name}: {count} sizes, alignments, offsets and values are as expected");
    }
    Ok(())
}

/// Points CUDA 12's facts at the Rust types that serve it, which are CUDA 13's unless `own`
/// defines them. There a field may have moved into an anonymous union, or spent reserved space.
fn seen_through(mut old: Vec<Fact>, new: &[Fact], own: &str) -> Vec<Fact> {
    let new: BTreeMap<_, _> = new.iter().map(|fact| (&fact.c, &fact.rust)).collect();
    old.retain_mut(|fact| {
        if own.contains(&format!(" {} {{", fact.subject)) {
            return true;
        }
        if let Some(rust) = new.get(&fact.c) {
            fact.rust.clone_from(rust);
        }
        !fact.c.contains(", reserved")
    });
    old
}

fn rust_source(tables: &[Table]) -> String {
    let mut source = RUST_MACROS.to_owned();
    for (index, Table { api, inner, facts, .. }) in tables.iter().enumerate() {
        let rows: String = facts.iter().map(|fact| format!("{},\n", fact.rust)).collect();
        source += &format!(
            "pub static TABLE_{index}: [usize; {}] = {{ use cuda_sys::{}::*; \
             {{ use cuda_sys::{inner}::*; [{MARK} + {index},\n{rows}] }} }};\n",
            facts.len() + 1,
            api.module()
        );
    }
    source
}

impl Table<'_> {
    /// The numbers by gcc, or by clang for another target.
    fn in_c(&self, target: Option<&str>) -> Result<Vec<u64>> {
        let sh = Shell::new()?;
        let scratch = sh.create_temp_dir()?;
        let (source, object) = (scratch.path().join("table.c"), scratch.path().join("table.o"));
        let rows: String = self.facts.iter().map(|fact| format!("{},\n", fact.c)).collect();
        let table = format!("{C_MACROS}const unsigned long long table[] = {{{MARK}ull,\n{rows}}};");
        sh.write_file(&source, table)?;
        let (compiler, flags) = match target {
            None => ("gcc", self.toolkit.includes()),
            Some(target) => ("clang", self.toolkit.clang_flags(target)),
        };
        let header = self.toolkit.header(self.api);
        cmd!(sh, "{compiler} {flags...} -w -include {header} -c {source} -o {object}")
            .quiet()
            .run()?;
        numbers(&object, 0, self.facts.len())
    }

    fn compare(&self, c: &[u64], rust: &[u64]) -> Result<()> {
        let mut awaited = BTreeSet::from_iter(self.expected_changes.iter().copied());
        let mut faults = String::new();
        for ((fact, c), rust) in self.facts.iter().zip(c).zip(rust) {
            if c == rust {
                continue;
            }
            let subject = fact.subject.trim_end_matches("_st");
            if self.expected_changes.contains(&subject) && !fact.c.starts_with("offsetof") {
                awaited.remove(subject);
            } else {
                faults += &format!("\n  {} is {c} in C and {rust} in Rust", fact.c);
            }
        }
        ensure!(faults.is_empty(), "C and Rust disagree:{faults}");
        ensure!(awaited.is_empty(), "{awaited:?} are listed as changed, and are not");
        Ok(())
    }
}

fn numbers(file: &Path, table: usize, count: usize) -> Result<Vec<u64>> {
    let (bytes, mark) = (fs::read(file)?, (MARK + table as u64).to_le_bytes());
    let start = bytes.windows(8).rposition(|window| window == mark);
    let numbers = start.and_then(|start| bytes[start + 8..].get(..count * 8));
    let numbers = numbers.with_context(|| format!("{} has no table {table}", file.display()))?;
    Ok(numbers.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}
