//! Reads a header's functions, types and enumerators through bindgen.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use bindgen::{CodegenConfig, EnumVariation, Formatter};
use quote::ToTokens;
use regex::{Captures, Regex};

use super::defines;
use super::model::{Constant, Definition, Function, Header, Record, Signature, Type};
use super::toolkit::{Api, PER_THREAD, TARGET, Toolkit};

type Topics = BTreeMap<String, String>;

/// All that `toolkit` declares for `api`, with the per-thread default stream forms.
pub fn header(toolkit: &Toolkit, api: Api) -> Result<Header> {
    let mut header = without_macros(toolkit, api)?;
    defines::add(&mut header, &toolkit.clang(api, &["-E", "-dD"])?)
        .with_context(|| format!("reading the macros of CUDA {}", toolkit.name))?;
    Ok(header)
}

/// The same, less the plain names and the constants that macros define.
pub fn without_macros(toolkit: &Toolkit, api: Api) -> Result<Header> {
    let mut header = declarations(toolkit, api, &[])?;
    for (name, function) in declarations(toolkit, api, &[PER_THREAD])?.functions {
        header.functions.entry(name).or_insert(function);
    }
    Ok(header)
}

fn declarations(toolkit: &Toolkit, api: Api, flags: &[&str]) -> Result<Header> {
    let source = bindgen::builder()
        .header(toolkit.header(api).to_string_lossy())
        .clang_args(toolkit.clang_flags(TARGET))
        .clang_args(flags)
        .allowlist_file(".*/nvidia/[^/]+/include/.*")
        .with_codegen_config(CodegenConfig::FUNCTIONS | CodegenConfig::TYPES)
        .default_enum_style(EnumVariation::NewType { is_bitfield: false, is_global: true })
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .formatter(Formatter::None)
        .generate()?
        .to_string();
    // The compilers have few functions, which share one file.
    let topics = match api.is_compiler() {
        true => None,
        false => Some(topics(&toolkit.clang(api, &[&["-E", "-C"], flags].concat())?)?),
    };
    let mut header = Header::default();
    for item in syn::parse_file(&name_enums_by_typedef(&source)?)?.items {
        add(&mut header, &item, topics.as_ref())
            .with_context(|| format!("reading `{}`", item.to_token_stream()))?;
    }
    Ok(header)
}

/// Swaps the names in `typedef enum CUthing_enum {..} CUthing`, so that compiler messages, `Debug`
/// and the documentation show the name that people write.
fn name_enums_by_typedef(source: &str) -> Result<String> {
    let typedef = Regex::new(r"pub use self :: (\w+_enum|cudaError) as (\w+)")?;
    let mut names = BTreeMap::new();
    for (_, [tag, name]) in typedef.captures_iter(source).map(|found| found.extract()) {
        names.entry(tag).or_insert(name);
    }
    let rename = |word: &Captures| names.get(&word[0]).copied().unwrap_or(&word[0]).to_owned();
    let mut source = Regex::new(r"\b(?:CU|cu)\w+")?.replace_all(source, rename).into_owned();
    for (tag, name) in names {
        source = source.replace(&format!(":: {name} as {name} "), &format!(":: {name} as {tag} "));
    }
    Ok(source)
}

/// Maps each function to the documentation group that it is declared in.
fn topics(preprocessed: &str) -> Result<Topics> {
    let comment_or_function = Regex::new(r"(?s-u)/\*(?u:.)*?\*/|\b(cu\w+)\s*\(")?;
    let group = Regex::new(r"\\(?:defgroup|addtogroup) CUDA(?:RT)?_+(\w+)")?;
    let (mut topics, mut topic) = (BTreeMap::new(), String::new());
    for found in comment_or_function.captures_iter(preprocessed) {
        if let Some(function) = found.get(1) {
            topics.entry(function.as_str().to_owned()).or_insert_with(|| topic.clone());
        } else if let Some(group) = group.captures(&found[0]) {
            topic = group[1].trim_end_matches("_DEPRECATED").to_lowercase();
        }
    }
    Ok(topics)
}

fn add(header: &mut Header, item: &syn::Item, topics: Option<&Topics>) -> Result<()> {
    let (name, definition) = match item {
        syn::Item::ForeignMod(block) => {
            for item in &block.items {
                let syn::ForeignItem::Fn(item) = item else { bail!("not a function") };
                let function = function(&item.sig, topics)?;
                header.functions.insert(function.symbol.clone(), function);
            }
            return Ok(());
        }
        syn::Item::Const(item) => {
            let syn::Expr::Call(call) = &*item.expr else { bail!("not an enumerator") };
            let ty = ty(&item.ty)?.to_string();
            let value = format!("{ty}({})", call.args.to_token_stream()).replace(' ', "");
            let name = item.ident.to_string();
            header.constants.push(Constant { name, ty, value, is_enumerator: true });
            return Ok(());
        }
        syn::Item::Type(item) => (&item.ident, Definition::Alias(ty(&item.ty)?)),
        syn::Item::Use(item) => {
            let syn::UseTree::Path(path) = &item.tree else { bail!("not a typedef") };
            let syn::UseTree::Rename(names) = &*path.tree else { bail!("not a typedef") };
            (&names.rename, Definition::Alias(Type::Named(names.ident.to_string())))
        }
        syn::Item::Struct(item) => match &item.fields {
            syn::Fields::Unnamed(fields) => {
                (&item.ident, Definition::Enum(ty(&fields.unnamed[0].ty)?.to_string()))
            }
            syn::Fields::Named(fields) => (&item.ident, record(&item.attrs, fields, false)?),
            syn::Fields::Unit => bail!("a struct with no fields"),
        },
        syn::Item::Union(item) => (&item.ident, record(&item.attrs, &item.fields, true)?),
        _ => bail!("the generator does not know this kind of item"),
    };
    header.types.insert(name.to_string(), definition);
    Ok(())
}

fn function(declared: &syn::Signature, topics: Option<&Topics>) -> Result<Function> {
    ensure!(declared.variadic.is_none(), "a variadic function cannot be forwarded");
    let parameter = |input: &syn::FnArg| match input {
        syn::FnArg::Typed(input) => Ok((input.pat.to_token_stream().to_string(), ty(&input.ty)?)),
        syn::FnArg::Receiver(_) => bail!("a method"),
    };
    let parameters = declared.inputs.iter().map(parameter).collect::<Result<_>>()?;
    let symbol = declared.ident.to_string();
    let topic = topics.map_or(Some("functions"), |topics| topics.get(&symbol).map(String::as_str));
    let topic = topic.filter(|topic| !topic.is_empty());
    let topic = topic.context("the function is in no documentation group")?.to_owned();
    let signature = Signature { parameters, result: result(&declared.output)? };
    Ok(Function { symbol, topic, signature })
}

fn record(
    attributes: &[syn::Attribute],
    fields: &syn::FieldsNamed,
    is_union: bool,
) -> Result<Definition> {
    let mut align = None;
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        let repr = attribute.meta.require_list()?.tokens.to_string().replace(' ', "");
        for part in repr.split(',').filter(|part| *part != "C") {
            let bytes = part.strip_prefix("align(").context("an unknown representation")?;
            align = Some(bytes.trim_end_matches(')').parse()?);
        }
    }
    let field =
        |field: &syn::Field| Ok((field.ident.to_token_stream().to_string(), ty(&field.ty)?));
    let fields: Vec<_> = fields.named.iter().map(field).collect::<Result<_>>()?;
    Ok(match &fields[..] {
        [(name, _)] if name == "_unused" => Definition::Opaque,
        _ => Definition::Record(Record { is_union, align, fields }),
    })
}

fn result(output: &syn::ReturnType) -> Result<Option<Box<Type>>> {
    match output {
        syn::ReturnType::Default => Ok(None),
        syn::ReturnType::Type(_, result) => Ok(Some(ty(result)?.into())),
    }
}

fn ty(written: &syn::Type) -> Result<Type> {
    Ok(match written {
        syn::Type::Ptr(pointer) => {
            Type::Pointer { mutable: pointer.mutability.is_some(), to: ty(&pointer.elem)?.into() }
        }
        syn::Type::Array(array) => {
            let length = array.len.to_token_stream().to_string();
            Type::Array(ty(&array.elem)?.into(), length.trim_end_matches("usize").parse()?)
        }
        syn::Type::BareFn(callback) => {
            let parameter = |input: &syn::BareFnArg| {
                let name = input.name.as_ref().map_or("_".into(), |(name, _)| name.to_string());
                Ok((name, ty(&input.ty)?))
            };
            let parameters = callback.inputs.iter().map(parameter).collect::<Result<_>>()?;
            Type::Callback(Signature { parameters, result: result(&callback.output)? })
        }
        syn::Type::Path(path) => {
            let last = path.path.segments.last().context("an empty path")?;
            match &last.arguments {
                syn::PathArguments::None => Type::Named(last.ident.to_string()),
                syn::PathArguments::AngleBracketed(generic) if last.ident == "Option" => {
                    ty(&syn::parse2(generic.args.to_token_stream())?)?
                }
                _ => bail!("the generator does not know the generic type {}", last.ident),
            }
        }
        _ => bail!("the generator does not know the type {}", written.to_token_stream()),
    })
}
