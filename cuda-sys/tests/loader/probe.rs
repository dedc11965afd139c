//! Does what its arguments say, in order, and prints what happened. Each test runs it afresh, since
//! a process chooses its libraries once.

use std::ffi::{CStr, c_int, c_void};
use std::sync::Barrier;
use std::{env, ptr, thread};

use cuda_sys::driver::*;
use cuda_sys::runtime::{self, cudaError_t, cudaMemoryAdvise};
use cuda_sys::{Library, LoadError, Loaded, nvjitlink, nvrtc};

const THREADS: usize = 32;

unsafe extern "C" {
    fn atexit(handler: extern "C" fn()) -> c_int;
}

fn main() {
    let mut library = Library::Driver;
    for argument in env::args().skip(1) {
        match argument.as_str() {
            "driver" => library = Library::Driver,
            "runtime" => library = Library::Runtime,
            "nvrtc" => library = Library::Nvrtc,
            "nvjitlink" => library = Library::NvJitLink,
            "load" => show(library.load()),
            "loaded" => println!("loaded: {}", library.loaded().is_some()),
            "count" => println!("{}", count(library)),
            "why" => why(library),
            "why-elsewhere" => thread::spawn(move || why(library)).join().unwrap(),
            "threads" => threads(library),
            "teardown" => teardown(),
            "panics" => println!("panics abort: {}", cfg!(panic = "abort")),
            // SAFETY: the tests' libraries have CUDA's signatures, and use no pointer but `count`'s.
            other => unsafe { call(library, other) },
        }
    }
}

unsafe fn call(library: Library, command: &str) {
    let (advice, null) = (cudaMemoryAdvise(1), ptr::null());
    // SAFETY: as in `main`.
    unsafe {
        match command.split_once('=').unwrap_or((command, "")) {
            ("from", path) => show(library.load_from(path)),
            ("major", major) => show(runtime::load_major(major.parse().unwrap())),
            ("with", _) => show(library.load_with(resolver)),
            ("preload", path) => std::mem::forget(libloading::Library::new(path).unwrap()),
            ("rename", paths) => {
                let (from, to) = paths.split_once('>').unwrap();
                std::fs::rename(from, to).unwrap();
            }
            ("symbol", name) => {
                let found = library.symbol(&std::ffi::CString::new(name).unwrap());
                println!("{name}: {:?}", found.map(drop).map_err(|error| error.kind()));
            }
            ("absent", name) => {
                println!("{}", library.symbol(&std::ffi::CString::new(name).unwrap()).unwrap_err());
            }
            ("compile", _) => {
                println!("{}", nvrtc::nvrtcCompileProgram(ptr::null_mut(), 0, ptr::null()));
            }
            ("link", _) => println!("{}", nvjitlink::nvJitLinkComplete(ptr::null_mut())),
            ("init", _) => println!("{}", cuInit(0)),
            ("free", _) => println!("{}", cuMemFree(0)),
            ("launch", _) => {
                let [function, stream, params, extra] = [1_usize, 9, 16, 24];
                let (params, extra) = (params as _, extra as _);
                let status =
                    cuLaunchKernel(function as _, 2, 3, 4, 5, 6, 7, 8, stream as _, params, extra);
                println!("{status}");
            }
            ("advise12", _) => println!("{}", runtime::v12::cudaMemAdvise(null, 0, advice, 0)),
            ("advise13", _) => {
                println!("{}", runtime::cudaMemAdvise(null, 0, advice, Default::default()));
            }
            ("no-status", _) => {
                println!("{:?}", CStr::from_ptr(runtime::cudaGetErrorString(cudaError_t(2))));
                let format = runtime::cudaCreateChannelDesc(8, 8, 8, 8, Default::default());
                println!("{} {}", format.x, format.f == runtime::cudaChannelFormatKindNone);
            }
            _ => panic!("{command} is no command"),
        }
    }
}

fn show(result: Result<&Loaded, LoadError>) {
    match result {
        Ok(loaded) => println!("{:?} {:?}: {loaded}", loaded.origin(), loaded.version()),
        Err(error) => println!("{} {error:?}", error.code()),
    }
}

fn why(library: Library) {
    match library.last_error() {
        Some(error) => show(Err(error)),
        None => println!("no error"),
    }
}

/// The tests' libraries give their version as the number of devices.
fn count(library: Library) -> String {
    let mut count = 0;
    // SAFETY: each writes one `int`.
    let status = unsafe {
        match library {
            Library::Driver => cuDeviceGetCount(&mut count).to_string(),
            _ => runtime::cudaGetDeviceCount(&mut count).to_string(),
        }
    };
    format!("{status}, count {count}")
}

fn resolver(name: &CStr) -> *mut c_void {
    extern "C" fn seven(count: &mut c_int) -> c_int {
        *count = 7;
        0
    }
    if name.to_bytes().ends_with(b"Count") { seven as *mut c_void } else { ptr::null_mut() }
}

fn threads(library: Library) {
    let start = Barrier::new(THREADS);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                start.wait();
                let answer = count(library);
                println!("{answer}, {:?}", library.last_error().map(|error| error.kind()));
            });
        }
    });
}

/// Makes a call and asks for the cause in a thread-local's destructor, then at exit.
fn teardown() {
    extern "C" fn report() {
        let answer = count(Library::Driver);
        println!("{answer}, {:?}", Library::Driver.last_error().map(|error| error.kind()));
    }
    struct Reporter;
    impl Drop for Reporter {
        fn drop(&mut self) {
            report();
        }
    }
    thread_local!(static REPORTER: Reporter = const { Reporter });
    // Destructors run newest first, so this one runs after any that the call sets up.
    thread::spawn(|| (REPORTER.with(|_| ()), count(Library::Driver))).join().unwrap();
    count(Library::Driver);
    // SAFETY: the handler is a plain function.
    assert_eq!(unsafe { atexit(report) }, 0);
}
