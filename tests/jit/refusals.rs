//! What is refused before a compiler runs, so these need none.

use cuda_shim::jit::{self, Linker, Program};
use cuda_shim::{Device, ErrorKind};

use crate::fixture::*;
use crate::runner::Process;

#[test]
fn library_that_does_not_load_is_named_with_its_variable() {
    let env = &[("CUDA_SYS_NVRTC", "no-such-nvrtc"), ("CUDA_SYS_NVJITLINK", "no-such-linker")];
    Process { env, ..Process::default() }.run(|| {
        let context = Device::get(0)?.primary_context()?;
        let error = fails(jit::load(&context, ""), &["CUDA_SYS_NVRTC", "no-such-nvrtc"]);
        assert_eq!((error.kind(), error.location().file()), (ErrorKind::NoCompiler, file!()));
        let mut linker = Linker::new();
        // SAFETY: it is valid PTX.
        unsafe { linker.add_image("kernels.ptx", cushim::kernels::PTX) };
        let error = fails(linker.load(&context), &["CUDA_SYS_NVJITLINK", "no-such-linker"]);
        assert_eq!((error.kind(), error.location().file()), (ErrorKind::NoCompiler, file!()));
        Ok(())
    });
}

#[test]
fn architecture_among_the_options_is_refused() {
    for option in ["-arch=sm_80", "--gpu-architecture=compute_80"] {
        let compiled = Program::new("a.cu", "").option(option).compile(target("sm_90"));
        let error = fails(compiled, &[option, "as the target"]);
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn linker_refuses_what_is_not_device_code() {
    fails(Linker::new().link(target("sm_90")), &["no inputs"]);
    let link = |bytes: &[u8], name| {
        let mut linker = Linker::new();
        // SAFETY: it is refused before the linker sees it.
        unsafe { linker.add_image("input", bytes) }.link(target(name))
    };
    fails(link(cushim::kernels::PTX.as_bytes(), "compute_90"), &["compute_90", "like sm_90"]);
    for bytes in [&b""[..], b"__global__ void f() {}", b"\x7fELF\x02\x01"] {
        assert_eq!(fails(link(bytes, "sm_90"), &["input"]).kind(), ErrorKind::BadImage);
    }
}
