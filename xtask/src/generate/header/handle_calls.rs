//! Writes out each use of the C ABI's `handle_calls!`, since cbindgen does not expand macros.
//!
//! The signatures and the shared doc comments come from the macro's own definition.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use crate::rewrite::try_replace;

/// The file that defines the macro.
pub const DEFINITION: &str = "handle_calls.rs";

/// What one key of a use is given.
struct Argument<'a> {
    docs: &'a str,
    value: &'a str,
}

type Arguments<'a> = BTreeMap<&'a str, Argument<'a>>;

/// `source`, with the functions that each use defines in its place. Their bodies are empty.
pub fn expand(definition: &str, source: &str) -> Result<String> {
    let function = Regex::new(r"(?s)(?:///|#\[doc|\$\(#\[\$\w+\])[^{]*? fn \$(\w+)[^{]*")?;
    let (_, body) = definition.split_once("=> {").context("handle_calls! has no rule")?;
    let argument = Regex::new(r"(?m)((?:^ *///.*\n)*)^ *(\w+): (.+),$")?;
    try_replace(source, r"(?ms)^handle_calls! \{$(.*?)^\}$", |found| {
        let arguments = argument.captures_iter(&found[1]).map(|argument| {
            let (_, [docs, key, value]) = argument.extract();
            (key, Argument { docs, value })
        });
        let arguments: Arguments = arguments.collect();
        let wanted = function.captures_iter(body).filter(|it| arguments.contains_key(&it[1]));
        let functions = wanted.map(|it| Ok(fill_in(&it[0], &arguments)? + "{}\n\n"));
        let functions: String = functions.collect::<Result<_>>()?;
        ensure!(!functions.is_empty(), "no function comes of {}", &found[0]);
        Ok(functions)
    })
}

/// One function's attributes and signature, with no macro variable left in them.
fn fill_in(template: &str, arguments: &Arguments) -> Result<String> {
    let get = |key: &str| {
        arguments.get(key).with_context(|| format!("a use of handle_calls! has no `{key}: ...,`"))
    };
    let text =
        try_replace(template, r"\$\(#\[\$(\w+)_doc\]\)[*+]\n", |it| Ok(get(&it[1])?.docs.into()))?;
    let text = try_replace(&text, r"\$(\w+)", |it| Ok(get(&it[1])?.value.into()))?;
    let literal = Regex::new(r#""([^"]*)""#)?;
    let text = try_replace(&text, r"(?s)#\[doc = concat!\((.*?)\)\]", |it| {
        let parts = literal.captures_iter(&it[1]).map(|part| part[1].to_owned());
        Ok(format!("/// {}", parts.collect::<String>()))
    })?;
    Ok(text.lines().map(|line| format!("{}\n", line.trim_start())).collect())
}
