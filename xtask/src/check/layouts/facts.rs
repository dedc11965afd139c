//! Lists what there is to measure in a header, from clang's syntax tree and not from bindgen.

use std::collections::BTreeSet;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use crate::generate::bindings::toolkit::{Api, Toolkit};

/// A number that C and Rust must agree on.
#[derive(Clone)]
pub struct Fact {
    /// The type or constant that it is about.
    pub subject: String,
    pub c: String,
    pub rust: String,
}

/// Field names that bindgen adds an underscore to.
const KEYWORDS: [&str; 2] = ["type", "fn"];

pub fn list(toolkit: &Toolkit, api: Api) -> Result<Vec<Fact>> {
    let tree = toolkit.clang(api, &["-fsyntax-only", "-Xclang", "-ast-dump=json"])?;
    let tree: Value = serde_json::from_str(&tree)?;
    let (mut facts, mut functions, mut types) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let (mut in_toolkit, mut unnamed) = (false, None);
    for node in children(&tree) {
        // clang gives a node's file only when it differs from that of the node before.
        let location = node["loc"].get("expansionLoc").unwrap_or(&node["loc"]);
        if let Some(file) = location["file"].as_str() {
            in_toolkit = file.contains("/nvidia/");
        }
        if !in_toolkit {
            continue;
        }
        match (kind(node), name(node)) {
            ("FunctionDecl", Some(name)) => _ = functions.insert(name),
            ("RecordDecl", None) => unnamed = Some(node),
            ("RecordDecl", Some(name)) if is_definition(node) => {
                let c = format!("{} {name}", node["tagUsed"].as_str().unwrap_or_default());
                size_and_alignment(&mut facts, &c, name);
                fields(&mut facts, (&c, name), ("", ""), node);
            }
            ("TypedefDecl", Some(name)) => {
                types.insert(name);
                size_and_alignment(&mut facts, name, name);
                if let Some(record) = unnamed.take() {
                    fields(&mut facts, (name, name), ("", ""), record);
                }
            }
            ("EnumDecl", _) => {
                let enumerators = children(node).filter(|node| kind(node) == "EnumConstantDecl");
                facts.extend(enumerators.filter_map(name).map(constant));
            }
            _ => {}
        }
    }
    let macros = toolkit.clang(api, &["-E", "-dM"])?;
    for found in Regex::new(r"(?m)^#define ((?:CU|cu|NV)\w+) (\S.*)$")?.captures_iter(&macros) {
        let (_, [name, body]) = found.extract();
        if types.contains(body) {
            size_and_alignment(&mut facts, name, name);
        } else if !body.starts_with("__") && !functions.contains(body) {
            facts.push(constant(name));
        }
    }
    Ok(facts)
}

fn constant(name: &str) -> Fact {
    Fact { subject: name.into(), c: format!("VALUE({name})"), rust: format!("value({name})") }
}

fn size_and_alignment(facts: &mut Vec<Fact>, c: &str, rust: &str) {
    for (in_c, in_rust) in [("sizeof", "size_of"), ("_Alignof", "align_of")] {
        let (c, subject) = (format!("{in_c}({c})"), rust.into());
        facts.push(Fact { subject, c, rust: format!("{in_rust}::<{rust}>()") });
    }
}

/// Adds the fields of `record`, which is at `path` in `outer`. Each pair is C's and then Rust's.
fn fields(facts: &mut Vec<Fact>, outer: (&str, &str), path: (&str, &str), record: &Value) {
    let (mut inner, mut anonymous) = (None, 0);
    for node in children(record) {
        match (kind(node), name(node)) {
            ("RecordDecl", _) if is_definition(node) => inner = Some(node),
            ("FieldDecl", None) => {
                anonymous += 1;
                let rust = format!("{}__bindgen_anon_{anonymous}.", path.1);
                inner.take().inspect(|inner| fields(facts, outer, (path.0, &rust), inner));
            }
            ("FieldDecl", Some(name)) => {
                let suffix = if KEYWORDS.contains(&name) { "_" } else { "" };
                let (c, rust) = (format!("{}{name}", path.0), format!("{}{name}{suffix}", path.1));
                for (in_c, in_rust) in [("offsetof", "offset_of"), ("FIELD_SIZE", "field_size")] {
                    facts.push(Fact {
                        subject: outer.1.into(),
                        c: format!("{in_c}({}, {c})", outer.0),
                        rust: format!("{in_rust}!({}, {rust})", outer.1),
                    });
                }
                if let Some(inner) = inner.take() {
                    fields(facts, outer, (&(c + "."), &(rust + ".")), inner);
                }
            }
            _ => {}
        }
    }
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node["inner"].as_array().into_iter().flatten()
}

fn kind(node: &Value) -> &str {
    node["kind"].as_str().unwrap_or_default()
}

fn name(node: &Value) -> Option<&str> {
    node["name"].as_str().filter(|name| !name.is_empty())
}

fn is_definition(node: &Value) -> bool {
    node["completeDefinition"] == true
}
