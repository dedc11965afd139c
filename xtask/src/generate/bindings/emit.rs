//! Writes declarations as Rust.

use super::model::{Constant, Definition, Function, Header, Record};

/// Vector types whose alignment is twice the size of `long`, which is 4 bytes on Windows.
const ALIGNED_BY_LONG: [&str; 2] = ["long2", "ulong2"];

/// One `functions!` block, for the library and major versions that `needs` names.
pub fn functions<'a>(
    needs: &str,
    functions: impl IntoIterator<Item = (&'a String, &'a Function)>,
) -> String {
    let line = |(name, function): (&String, &Function)| {
        format!("    c\"{}\" fn {name}{};\n", function.symbol, function.signature)
    };
    let lines: String = functions.into_iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("functions! {{\n    {needs}:\n{lines}}}\n") }
}

pub fn plain_name(name: &str, function: &str) -> String {
    format!("pub use self::{function} as {name};\n")
}

pub fn constant(Constant { name, ty, value, .. }: &Constant) -> String {
    format!("pub const {name}: {ty} = {value};\n")
}

pub fn definition(header: &Header, name: &str, definition: &Definition) -> String {
    match definition {
        // Unlike a type alias, this brings the constructor along.
        Definition::Alias(ty) if header.is_enum(ty) => format!("pub use self::{ty} as {name};\n"),
        Definition::Alias(ty) => format!("pub type {name} = {ty};\n"),
        Definition::Opaque => format!("opaque!({name});\n"),
        Definition::Enum(integer) => format!("\nenumeration!({name}: {integer});\n"),
        Definition::Record(fields) => record(name, fields),
    }
}

fn record(name: &str, record: &Record) -> String {
    let align = match record.align {
        Some(bytes) if ALIGNED_BY_LONG.contains(&name) => format!(
            "#[cfg_attr(not(windows), repr(align({bytes})))]\n#[cfg_attr(windows, repr(align({})))]\n",
            bytes / 2
        ),
        Some(bytes) => format!("#[repr(align({bytes}))]\n"),
        None => String::new(),
    };
    let keyword = if record.is_union { "union" } else { "struct" };
    let fields: String =
        record.fields.iter().map(|(name, ty)| format!("    pub {name}: {ty},\n")).collect();
    format!("\n#[repr(C)]\n{align}pub {keyword} {name} {{\n{fields}}}\nplain_data!({name});\n")
}

/// The status type, its constants and their names.
pub fn status(name: &str, codes: &[&Constant]) -> String {
    let mut text = format!("status!({name});\n\n");
    text.extend(codes.iter().map(|code| self::constant(code)));
    text += &format!("\nimpl {name} {{\n");
    text += "    /// The name of this status in the header, if it has one. It needs no library.\n";
    text += "    pub const fn name(self) -> Option<&'static str> {\n        Some(match self {\n";
    for (index, code) in codes.iter().enumerate() {
        if codes[..index].iter().all(|earlier| earlier.value != code.value) {
            text += &format!("            {0} => \"{0}\",\n", code.name);
        }
    }
    text + "            _ => return None,\n        })\n    }\n}\n"
}
