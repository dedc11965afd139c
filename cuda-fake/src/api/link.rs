//! The driver's linker.

use std::ffi::{c_char, c_uint, c_void};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::image::{self, Source};
use crate::pointers::{In, Out};
use crate::state::jit::JitOptions;
use crate::state::link::Link;

pub fn create(
    call: &mut Call,
    count: c_uint,
    options: Out<CUjit_option>,
    values: Out<*mut c_void>,
    link: Out<CUlinkState>,
) -> Result {
    let machine = call.machine(call.device_of(call.current()?)?);
    link.required()?;
    let options = JitOptions::read(count, options, values)?;
    link.set_handle(call.links.insert(Link {
        machine,
        options,
        inputs: Vec::new(),
        outputs: Vec::new(),
    }))
}

fn add(
    call: &mut Call,
    link: CUlinkState,
    kind: CUjitInputType,
    source: Source,
    own: JitOptions,
) -> Result {
    let link = call.links.get_mut(link as usize)?;
    ensure!(kind.0 < CU_JIT_NUM_INPUT_TYPES.0, "{} is not a kind of input", kind.0);
    if ![CU_JIT_INPUT_PTX, CU_JIT_INPUT_CUBIN, CU_JIT_INPUT_FATBINARY].contains(&kind) {
        return Err(Error::unmodelled(format_args!("linking {kind:?}")));
    }
    let wants_ptx = kind == CU_JIT_INPUT_PTX;
    let image = source.read(link.machine).and_then(|image| {
        ensure!(
            image.is_ptx == wants_ptx,
            CUDA_ERROR_INVALID_IMAGE,
            "the input is not of {kind:?}"
        );
        Ok(image)
    });
    [&link.options, &own].into_iter().for_each(|options| options.report(image.as_ref().err()));
    link.inputs.push(own.apply(link.options.apply(image?)));
    Ok(())
}

#[expect(clippy::too_many_arguments, reason = "the driver's signature")]
pub fn add_data(
    call: &mut Call,
    link: CUlinkState,
    kind: CUjitInputType,
    data: Out<c_void>,
    size: usize,
    _name: In<c_char>,
    count: c_uint,
    options: Out<CUjit_option>,
    values: Out<*mut c_void>,
) -> Result {
    ensure!(size > 0, "the size is 0");
    let source = Source::copy(data.input().cast().slice(size)?.into());
    add(call, link, kind, source, JitOptions::read(count, options, values)?)
}

pub fn add_file(
    call: &mut Call,
    link: CUlinkState,
    kind: CUjitInputType,
    path: In<c_char>,
    count: c_uint,
    options: Out<CUjit_option>,
    values: Out<*mut c_void>,
) -> Result {
    add(call, link, kind, Source::file(path)?, JitOptions::read(count, options, values)?)
}

pub fn complete(
    call: &mut Call,
    link: CUlinkState,
    out: Out<*mut c_void>,
    size: Out<usize>,
) -> Result {
    let link = call.links.get_mut(link as usize)?;
    let text = image::link(&link.inputs, link.machine);
    link.options.report(text.as_ref().err());
    let text = text? + "\0";
    out.set_handle(text.as_ptr() as usize)?;
    size.set_optional(text.len());
    link.outputs.push(text);
    Ok(())
}

pub fn destroy(call: &mut Call, link: CUlinkState) -> Result {
    call.links.remove(link as usize).map(drop)
}
