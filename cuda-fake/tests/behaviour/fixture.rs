//! A fresh process with the fake installed, and short ways to call it.

use std::ffi::{CStr, CString, c_void};
use std::process::{Command, Output};
use std::{env, thread};

pub use std::ptr::null_mut;

pub use cuda_fake::{Config, DeviceConfig, MisuseKind, Test};
pub use cuda_sys::driver::*;

const CHILD: &str = "FAKE_TEST_CHILD";

/// What `rerun` gave this process, if it is a child.
pub fn role() -> Option<String> {
    env::var(CHILD).ok()
}

/// Runs the current test again in a child process, for a test that looks at how processes differ or end.
pub fn rerun(role: &str) -> Output {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
    command.env(CHILD, role).output().unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

pub fn assert_passed(output: &Output) {
    assert!(output.status.success(), "{}\n{}", output.status, stderr(output));
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
}

pub fn on_fake(test: impl FnOnce(Gpu)) {
    configured(|_| {}, test);
}

/// For a test that shows the orders in which unordered work runs.
pub fn racing(test: impl FnOnce(Gpu)) {
    on_fake(|gpu| {
        test(gpu);
        let misuses = cuda_fake::take_misuses();
        assert!(
            misuses.iter().any(|misuse| misuse.kind == MisuseKind::Race),
            "no race was reported"
        );
    });
}

/// These tests leak and misuse the driver on purpose. One that races on purpose turns `report_races`
/// off, or takes the reports with `take_misuses`.
pub fn configured(change: impl FnOnce(&mut Config), test: impl FnOnce(Gpu)) {
    let whatever_the_environment = |config: &mut Config| {
        *config = Config::default();
        config.report_races = true;
    };
    Test::new().configure(whatever_the_environment).configure(change).allow_leaks().run(|| {
        test(Gpu::open());
        let misuses = cuda_fake::take_misuses();
        assert!(misuses.iter().all(|misuse| misuse.kind != MisuseKind::Race), "{misuses:#?}");
    });
}

pub const PTX: &str = "
    .version 7.0
    .target sm_60
    .address_size 64
    .visible .entry append(.param .u64 number, .param .u32 digit) { ret; }
    .visible .entry stranger() { ret; }";

#[derive(Clone, Copy)]
pub struct Gpu {
    pub context: CUcontext,
    pub module: CUmodule,
    pub append: CUfunction,
}

impl Gpu {
    pub fn start(change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        change(&mut config);
        cuda_fake::install(config).unwrap();
        Self::open()
    }

    pub fn open() -> Self {
        // It adds a decimal digit to a number, which so spells the order that launches ran in.
        cuda_fake::register_kernel("append", |launch| {
            let (number, digit) = (launch.arg(0), launch.arg::<u32>(1));
            let old = launch.read::<u32>(number, 1)[0];
            launch.write(number, &[old.wrapping_mul(10).wrapping_add(digit)]);
        });
        ok!(cuInit(0));
        let context = get!(out => cuDevicePrimaryCtxRetain(out, 0));
        ok!(cuCtxSetCurrent(context));
        let module = load(PTX).unwrap();
        Self { context, module, append: function(module, c"append") }
    }

    pub fn try_append(&self, stream: CUstream, number: u64, digit: u32) -> CUresult {
        launch(self.append, stream, &mut [pointer(&number), pointer(&digit)])
    }

    pub fn append(&self, stream: CUstream, number: u64, digit: u32) {
        assert_eq!(self.try_append(stream, number, digit), CUDA_SUCCESS);
    }
}

pub fn pointer<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

pub fn launch(kernel: CUfunction, stream: CUstream, args: &mut [*mut c_void]) -> CUresult {
    status!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, args.as_mut_ptr(), null_mut()))
}

pub fn load(ptx: &str) -> Result<CUmodule, CUresult> {
    load_bytes(CString::new(ptx).unwrap().as_bytes_with_nul())
}

pub fn load_bytes(image: &[u8]) -> Result<CUmodule, CUresult> {
    let mut module = null_mut();
    match status!(cuModuleLoadData(&mut module, image.as_ptr().cast())) {
        CUDA_SUCCESS => Ok(module),
        code => Err(code),
    }
}

pub fn function(module: CUmodule, name: &CStr) -> CUfunction {
    get!(out => cuModuleGetFunction(out, module, name.as_ptr()))
}

pub fn stream() -> CUstream {
    get!(out => cuStreamCreate(out, CU_STREAM_NON_BLOCKING.0))
}

pub fn event() -> CUevent {
    get!(out => cuEventCreate(out, 0))
}

pub fn allocate(size: usize) -> u64 {
    get!(out => cuMemAlloc(out, size))
}

/// A pinned zero, which `peek` can read with no synchronisation.
pub fn number() -> u64 {
    let address: *mut c_void = get!(out => cuMemHostAlloc(out, 4, 0));
    ok!(cuMemsetD32(address as u64, 0, 1));
    address as u64
}

pub fn peek(number: u64) -> u32 {
    // SAFETY: the tests pass live memory that the host can touch.
    unsafe { (number as *const u32).read_volatile() }
}

pub fn download(address: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    ok!(cuCtxSynchronize());
    ok!(cuMemcpyDtoH(bytes.as_mut_ptr().cast(), address, size));
    bytes
}

pub fn misuse_kinds() -> Vec<MisuseKind> {
    cuda_fake::misuses().iter().map(|misuse| misuse.kind).collect()
}

pub fn device_location(device: i32) -> CUmemLocation {
    let mut location = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, ..Default::default() };
    location.__bindgen_anon_1.id = device;
    location
}

/// Runs `run` in a forked child, and returns the child's wait status.
#[cfg(unix)]
pub fn forked(run: impl FnOnce() -> bool) -> i32 {
    // SAFETY: the child runs only `run`, and ends without unwinding or exit handlers.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(30);
            libc::_exit((!run()).into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status
    }
}
