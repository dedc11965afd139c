//! Links images. The result is PTX that declares their kernels and variables, and has no code.

use std::collections::BTreeSet;

use super::contents::{Entry, Image, Machine, PARAMETER_BASE, Variable};
use crate::error::{Error, Result, error};

/// Whether the driver or the device runtime supplies the function.
fn is_built_in(name: &str) -> bool {
    ["vprintf", "malloc", "free"].contains(&name)
        || name.starts_with("cuda")
        || name.starts_with("__")
}

/// A device function that the images call, and don't define.
pub fn undefined(images: &[Image]) -> Option<&String> {
    let exports: BTreeSet<_> = images.iter().flat_map(|image| &image.exports).collect();
    let mut imports = images.iter().flat_map(|image| &image.imports);
    imports.find(|name| !exports.contains(name) && !is_built_in(name))
}

/// Of the kernels or variables with one name the first is kept, as if all were weak.
pub fn link(images: &[Image], machine: Machine) -> Result<String> {
    if let Some(name) = undefined(images) {
        return Err(error!(CUDA_ERROR_UNKNOWN, "Undefined reference to '{name}'"));
    }
    let mut text = format!(".version 7.8\n.target sm_{}\n.address_size 64\n", machine.arch);
    let mut names = BTreeSet::new();
    for image in images {
        let unread = || Error::unmodelled("linking an image whose kernels can't be read");
        let entries = image.entries.as_ref().ok_or_else(unread)?;
        for entry in entries.iter().filter(|entry| names.insert(entry.name.to_bytes())) {
            text += &declare_entry(entry)?;
        }
        let variables = image.variables.iter().filter(|it| names.insert(it.name.as_bytes()));
        text.extend(variables.map(declare_variable));
    }
    Ok(text)
}

fn declare_entry(entry: &Entry) -> Result<String> {
    let parameters = entry.known_parameters()?.iter().enumerate().map(|(index, parameter)| {
        // The greatest alignment that its place has puts it there again.
        let align = 1 << (PARAMETER_BASE + parameter.offset).trailing_zeros();
        format!(".param .align {align} .b8 p{index}[{}]", parameter.size)
    });
    let (name, parameters) = (entry.name.to_string_lossy(), parameters.collect::<Vec<_>>());
    let [x, y, z] = entry.cluster;
    let directives = [
        entry.max_threads.map(|most| format!(" .maxntid {most}")),
        entry.block.map(|[x, y, z]| format!(" .reqntid {x}, {y}, {z}")),
        (x != 0).then(|| format!(" .reqnctapercluster {x}, {y}, {z}")),
        entry.needs_cluster.then(|| " .explicitcluster".into()),
        entry.max_cluster.map(|most| format!(" .maxclusterrank {most}")),
    ];
    let directives: String = directives.into_iter().flatten().collect();
    Ok(format!(".visible .entry {name}({}){directives} {{ ret; }}\n", parameters.join(", ")))
}

fn declare_variable(Variable { name, size, managed, initial }: &Variable) -> String {
    let attribute = if *managed { " .attribute(.managed)" } else { "" };
    let bytes: Vec<_> = initial.iter().map(u8::to_string).collect();
    let initial =
        if bytes.is_empty() { String::new() } else { format!(" = {{{}}}", bytes.join(", ")) };
    format!(".visible .global{attribute} .b8 {name}[{size}]{initial};\n")
}
