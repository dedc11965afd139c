//! Reads a header's `#define`s. bindgen drops casts and aliases without a word, so they are read
//! here, where a macro that is not understood is an error.

use anyhow::{Context, Result};
use regex::Regex;

use super::model::{Constant, Definition, Header, Type};

/// The starts of names that are the header's own business. CUDA 12 forgets to undefine the second.
const PRIVATE: [&str; 2] = ["_", "RESOURCE_ABI_"];

/// Adds the macros in the output of `clang -E -dD` as constants, type aliases and plain names.
pub fn add(header: &mut Header, preprocessed: &str) -> Result<()> {
    let macros = object_like(preprocessed);
    let stream_suffix = Regex::new(r"^__CUDA(?:RT)?_API_PT(?:SZ|DS)\((\w+)\)$")?;
    for &(name, body) in &macros {
        let body = stream_suffix.captures(body).map_or(body, |found| found.extract::<1>().1[0]);
        if name == body {
            continue;
        } else if header.functions.contains_key(body) {
            header.plain_names.insert(name.into(), body.into());
        } else if header.types.contains_key(body) {
            header.types.insert(name.into(), Definition::Alias(Type::Named(body.into())));
        } else {
            let (ty, value) = constant(header, &macros, body)
                .with_context(|| format!("`#define {name} {body}` is not understood"))?;
            header.constants.push(Constant { name: name.into(), ty, value, is_enumerator: false });
        }
    }
    Ok(())
}

/// The name and body of each public macro of NVIDIA's that has a body and no parameters.
fn object_like(preprocessed: &str) -> Vec<(&str, &str)> {
    let (mut macros, mut in_toolkit) = (Vec::new(), false);
    for line in preprocessed.lines() {
        if let Some(marker) = line.strip_prefix("# ") {
            in_toolkit = marker.contains("/nvidia/");
        } else if let Some(undefined) = line.strip_prefix("#undef ") {
            macros.retain(|(name, _)| *name != undefined.trim());
        } else if in_toolkit
            && let Some(definition) = line.strip_prefix("#define ")
            && let Some((name, body)) = definition.trim().split_once(' ')
            && !PRIVATE.iter().any(|prefix| name.starts_with(prefix))
            && !name.contains('(')
            && body != "__device__"
            && !macros.contains(&(name, body))
        {
            macros.push((name, body));
        }
    }
    macros
}

/// The Rust type and value of a macro's body.
fn constant(header: &Header, macros: &[(&str, &str)], body: &str) -> Option<(String, String)> {
    if let Some(enumerator) = header.constant(body).filter(|found| found.is_enumerator) {
        return Some((enumerator.ty.clone(), body.into()));
    }
    if let Some((_, body)) = macros.iter().find(|(name, _)| *name == body) {
        return constant(header, macros, body);
    }
    if let Some(inner) = body.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        return constant(header, macros, inner);
    }
    if let Some((cast, operand)) = body.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
        let (_, value) = constant(header, macros, operand)?;
        let (ty, is_pointer) = match cast {
            "void*" => ("*mut c_void", true),
            "int" => ("c_int", false),
            _ if !header.types.contains_key(cast) => return None,
            _ => {
                (cast, matches!(header.resolve(&Type::Named(cast.into())).0, Type::Pointer { .. }))
            }
        };
        let value =
            if is_pointer { format!("std::ptr::without_provenance_mut({value})") } else { value };
        return Some((ty.into(), value));
    }
    if body == "~0u" {
        return Some(("c_uint".into(), "!0".into()));
    }
    let literal = body.trim_end_matches(['u', 'U']);
    let number = match literal.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok()?,
        None if literal.len() > 1 && literal.starts_with('0') => return None,
        None => literal.parse().ok()?,
    };
    let ty = if u32::try_from(number).is_ok() {
        "c_uint"
    } else {
        i32::try_from(number).map(|_| "c_int").ok()?
    };
    Some((ty.into(), literal.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macro_that_is_not_understood_is_an_error() {
        for body in ["1.5f", "(1 << 4)", "010", "0x100000000", "((unknown)1)", "\"text\""] {
            let source = format!("# 1 \"/nvidia/cuda.h\"\n#define CU_NEW {body}\n");
            let error = add(&mut Header::default(), &source).unwrap_err();
            assert!(error.to_string().contains("CU_NEW"), "{error}");
        }
    }
}
