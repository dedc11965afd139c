//! What the compile cache costs on a miss and on a hit, interleaved as `cushim latency` does it.

mod direct;

use std::cell::Cell;
use std::ffi::CString;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cuda_shim::jit::{Compiled, Program};
use cuda_shim::sys::Library;
use cuda_shim::{Context, Module};
use cushim::machine::{self, WithoutGpu};
use cushim::study::{self, Case, Clock, Footprints, Measured, Recipe, Report, Run, Target};

use self::direct::Direct;

const MISS: f64 = 1.05;
const HIT: f64 = 1.2;
/// What a hit may take beyond that.
const NANOSECONDS_PER_HEADER: f64 = 10_000.0;

/// The smallest work that is likely, where the cache's own costs count the most.
const SMALL: &str = "__global__ void scale(float *x) { x[threadIdx.x] *= 3; }";
const HALF: &str =
    "#include <cuda_fp16.h>\n__global__ void scale(__half *x) { x[threadIdx.x] *= 3; }";
/// It has many more headers, and compiles too slowly to be missed often in a few seconds.
const LIBCUDACXX: &str = include_str!("../../kernels/jit/scale_add.cu");

struct Subject<'a> {
    context: &'a Context,
    cache: &'a Path,
    source: &'static str,
    name: &'static str,
    direct: Direct,
    headers: usize,
    compiles: Cell<u64>,
}

fn main() -> Result<()> {
    let (machine, context) = machine::open(WithoutGpu::for_benchmarks())?;
    println!("{machine}");
    match Library::Nvrtc.load() {
        Ok(nvrtc) => println!("NVRTC: {nvrtc}\n"),
        Err(error) if machine.fake => {
            eprintln!("Leaving out compiling: {}", error.summary());
            return Ok(());
        }
        Err(error) => return Err(error.into()),
    }
    context.bind()?;
    let cache = tempfile::tempdir()?;
    let small = Subject::new(&context, cache.path(), SMALL, "scale")?;
    let half = Subject::new(&context, cache.path(), HALF, "scale")?;
    let large = Subject::new(&context, cache.path(), LIBCUDACXX, "scale_add<__half, 4>")?;
    let recipes = vec![
        Recipe::new("hit_small", 1, || small.hit()),
        Recipe::new("hit_headers", 1, || large.hit()),
        Recipe::new("miss_small", 3, || Ok(small.miss())),
        Recipe::new("miss_headers", 8, || Ok(half.miss())),
    ];
    let mut cases = study::measure(recipes, Duration::from_secs(7), |_, _| {})?;
    large.allow_for_headers(&mut cases[1]);
    print!("{}", Report::new(machine, cases, Footprints::default()));
    Ok(())
}

/// The time that `load` takes, which leaves out dropping what it gives.
fn time<T>(load: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    let loaded = load()?;
    Ok((start.elapsed(), loaded))
}

impl<'a> Subject<'a> {
    fn new(
        context: &'a Context,
        cache: &'a Path,
        source: &'static str,
        name: &'static str,
    ) -> Result<Self> {
        let target = Program::new("empty.cu", "").cache_limit(0).compile_for(context)?.target();
        let direct = Direct::new(target, name)?;
        let headers = direct.count_headers(&CString::new(source)?)?;
        // NVRTC keeps a cache of its own between runs.
        let compiles = Cell::new(fastrand::u32(..).into());
        Ok(Self { context, cache, source, name, direct, headers, compiles })
    }

    /// Source whose code no cache has seen.
    fn new_source(&self) -> String {
        self.compiles.set(self.compiles.get() + 1);
        format!("{}\n__device__ unsigned long long serial = {};", self.source, self.compiles.get())
    }

    fn load(&self, source: &str) -> Result<(Compiled, Module)> {
        let mut program = Program::new("kernel.cu", source);
        let compiled =
            program.instantiate(self.name).cache_dir(self.cache).compile_for(self.context)?;
        let module = compiled.load(self.context)?;
        Ok((compiled, module))
    }

    fn ours(&self, source: &str, is_hit: bool) -> Result<Duration> {
        let (time, (compiled, _module)) = time(|| self.load(source))?;
        let outcome = (compiled.is_from_cache(), compiled.why_not_cached());
        ensure!(outcome == (is_hit, None), "this is not what was to be measured: {outcome:?}");
        Ok(time)
    }

    fn raw(
        &self,
        load: impl FnOnce() -> Result<cuda_shim::sys::driver::CUmodule>,
    ) -> Result<Duration> {
        let (time, raw) = time(load)?;
        // SAFETY: the module is new, and nothing else owns it.
        unsafe { Module::from_raw(self.context, raw) }.destroy()?;
        Ok(time)
    }

    fn miss(&self) -> Case<'_> {
        let direct = || -> Run<'_> {
            Box::new(|_| {
                let source = CString::new(self.new_source())?;
                self.raw(|| self.direct.compile_and_load(&source))
            })
        };
        let title = format!("A miss with {} headers, against NVRTC and a load", self.headers);
        let mut case = Case::new(title, Clock::Host, 1, "direct", direct);
        let target = Target::TimeRatio { must: MISS, aim: None };
        case.add("rust", Some(target), Box::new(|_| self.ours(&self.new_source(), false)));
        case.warmed_up(1)
    }

    fn hit(&self) -> Result<Case<'_>> {
        let file = self.cache.join("kernel.cubin");
        fs::write(&file, self.load(self.source)?.0.image())?;
        let path = CString::new(file.as_os_str().as_encoded_bytes())?;
        let direct = || -> Run<'_> {
            let path = path.clone();
            // SAFETY: the file is a compiler's output.
            Box::new(move |_| self.raw(|| unsafe { direct::load_file(&path) }))
        };
        let title =
            format!("A hit with {} headers, against cuModuleLoad of its cubin", self.headers);
        let mut case = Case::new(title, Clock::Host, 1, "direct", direct);
        let target = Target::TimeRatio { must: HIT, aim: None };
        case.add("rust", Some(target), Box::new(|_| self.ours(self.source, true)));
        // SAFETY: as above.
        let checked =
            move |_| Ok(time(|| Ok(unsafe { Module::load_file(self.context, &file) }?))?.0);
        case.add("rust_load_file", None, Box::new(checked));
        Ok(case)
    }

    /// The allowance is a time, so it becomes a ratio only once the baseline has been measured.
    fn allow_for_headers(&self, hit: &mut Measured) {
        let must = HIT + self.headers as f64 * NANOSECONDS_PER_HEADER / hit.variants[0].median_ns;
        let ours = &mut hit.variants[1];
        if let Some(verdict) = &mut ours.target {
            verdict.target = Target::TimeRatio { must: (must * 100.0).floor() / 100.0, aim: None };
            verdict.must_met = Some(ours.time_ratio <= must);
        }
    }
}
