//! What a header declares.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Default)]
pub struct Header {
    /// By Rust name, which is the symbol's until the driver's old forms are merged in.
    pub functions: BTreeMap<String, Function>,
    /// Names that a macro maps to a function of another name.
    pub plain_names: BTreeMap<String, String>,
    pub types: BTreeMap<String, Definition>,
    /// Enumerators, then macros, each in the header's order.
    pub constants: Vec<Constant>,
}

#[derive(Clone)]
pub struct Function {
    pub symbol: String,
    pub topic: String,
    pub signature: Signature,
}

#[derive(Clone, PartialEq)]
pub struct Signature {
    pub parameters: Vec<(String, Type)>,
    pub result: Option<Box<Type>>,
}

#[derive(Clone, PartialEq)]
pub enum Type {
    Named(String),
    Pointer { mutable: bool, to: Box<Type> },
    Array(Box<Type>, usize),
    Callback(Signature),
}

#[derive(Clone)]
pub enum Definition {
    Alias(Type),
    /// An enum, with the integer type that holds it.
    Enum(String),
    Record(Record),
    /// A struct that is declared and never defined.
    Opaque,
}

#[derive(Clone)]
pub struct Record {
    pub is_union: bool,
    pub align: Option<usize>,
    pub fields: Vec<(String, Type)>,
}

#[derive(Clone, PartialEq)]
pub struct Constant {
    pub name: String,
    pub ty: String,
    /// A Rust expression.
    pub value: String,
    pub is_enumerator: bool,
}

impl Header {
    pub fn constant(&self, name: &str) -> Option<&Constant> {
        self.constants.iter().find(|constant| constant.name == name)
    }

    /// `ty` with its outermost aliases followed, and its definition if it has one.
    pub fn resolve<'a>(&'a self, ty: &'a Type) -> (&'a Type, Option<&'a Definition>) {
        let Type::Named(name) = ty else { return (ty, None) };
        match self.types.get(name) {
            Some(Definition::Alias(target)) => self.resolve(target),
            definition => (ty, definition),
        }
    }

    pub fn is_enum(&self, ty: &Type) -> bool {
        matches!(self.resolve(ty).1, Some(Definition::Enum(_)))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Pointer { mutable: true, to } => write!(f, "*mut {to}"),
            Self::Pointer { mutable: false, to } => write!(f, "*const {to}"),
            Self::Array(element, length) => write!(f, "[{element}; {length}]"),
            Self::Callback(signature) => write!(f, "Option<unsafe extern \"C\" fn{signature}>"),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parameters: Vec<_> =
            self.parameters.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        write!(f, "({})", parameters.join(", "))?;
        self.result.iter().try_for_each(|result| write!(f, " -> {result}"))
    }
}
