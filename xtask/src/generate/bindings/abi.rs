//! Decides whether a newer header's declaration can be used with an older library.

use anyhow::{Result, bail};

use super::model::{Definition, Header, Record, Signature, Type};

/// The endings of enumerators that only count or mask the others, and so grow with each release.
const COUNTS: [&str; 5] = ["Max", "TypeCount", "_MAX", "_NUM_OPTIONS", "_FLAGS_MASK"];

pub struct Comparison<'a> {
    pub old: &'a Header,
    pub new: &'a Header,
    /// Whether to look inside types that have the same name.
    pub deep: bool,
}

/// Pairs of records that are being compared further up, which ends the walk of a linked list.
type Open = Vec<(Type, Type)>;

impl Comparison<'_> {
    pub fn same_signature(&self, old: &Signature, new: &Signature) -> Result<bool> {
        self.same(&Type::Callback(old.clone()), &Type::Callback(new.clone()), &mut Open::new())
    }

    pub fn same_type(&self, name: &str) -> Result<bool> {
        let ty = Type::Named(name.into());
        Ok(self.new.types.contains_key(name) && self.same(&ty, &ty, &mut Open::new())?)
    }

    fn same(&self, old: &Type, new: &Type, open: &mut Open) -> Result<bool> {
        if !self.deep && old == new {
            return Ok(true);
        }
        let ((old, old_is), (new, new_is)) = (self.old.resolve(old), self.new.resolve(new));
        match (old_is, new_is) {
            (Some(Definition::Record(_)), Some(Definition::Record(_))) => {
                return self.same_record(old, new, open);
            }
            (Some(Definition::Enum(_)), Some(Definition::Enum(_))) => {
                let counts = |name: &str| COUNTS.iter().any(|end| name.ends_with(end));
                let mut enumerators =
                    self.old.constants.iter().filter(|c| c.is_enumerator && !counts(&c.name));
                let name = old.to_string();
                let kept = enumerators
                    .all(|c| c.ty != name || self.new.constant(&c.name).is_none_or(|n| n == c));
                return Ok(old == new && kept);
            }
            _ => {}
        }
        match (old, new) {
            (Type::Pointer { to: old, .. }, Type::Pointer { to: new, .. }) => {
                self.same(old, new, open)
            }
            (Type::Array(old, n), Type::Array(new, m)) => Ok(n == m && self.same(old, new, open)?),
            (Type::Callback(old), Type::Callback(new)) => {
                let mut same = old.parameters.len() == new.parameters.len()
                    && old.result.is_some() == new.result.is_some();
                for (old, new) in types(old).zip(types(new)) {
                    same &= self.same(old, new, open)?;
                }
                Ok(same)
            }
            _ => Ok(old == new),
        }
    }

    /// A record may gain union members and spend its reserved fields, as it does between the
    /// releases of one major version. Its size, alignment and other fields must stay.
    fn same_record(&self, old: &Type, new: &Type, open: &mut Open) -> Result<bool> {
        let pair = (old.clone(), new.clone());
        if open.contains(&pair) {
            return Ok(true);
        }
        let (old, new) = (layout(self.old, old)?, layout(self.new, new)?);
        let mut same = (old.size, old.align) == (new.size, new.align);
        open.push(pair);
        for field in old.fields.iter().filter(|field| !field.name.starts_with("reserved")) {
            same &= match new.fields.iter().find(|other| other.name == field.name) {
                Some(new) => new.offset == field.offset && self.same(field.ty, new.ty, open)?,
                None => false,
            };
        }
        open.pop();
        Ok(same)
    }
}

fn types(signature: &Signature) -> impl Iterator<Item = &Type> {
    signature.parameters.iter().map(|(_, ty)| ty).chain(signature.result.as_deref())
}

struct Layout<'a> {
    size: usize,
    align: usize,
    /// With the fields of anonymous members in place of those members, as C sees them.
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    name: &'a str,
    offset: usize,
    ty: &'a Type,
}

/// The layout of `ty` on 64-bit Linux.
fn layout<'a>(header: &'a Header, ty: &'a Type) -> Result<Layout<'a>> {
    let size = match header.resolve(ty) {
        (_, Some(Definition::Record(record))) => return record_layout(header, record),
        (Type::Array(element, length), _) => {
            let Layout { size, align, .. } = layout(header, element)?;
            return Ok(Layout { size: size * length, align, fields: Vec::new() });
        }
        (_, Some(Definition::Enum(_))) => 4,
        (Type::Pointer { .. } | Type::Callback(_), _) => 8,
        (Type::Named(name), _) => match name.as_str() {
            "c_char" | "c_schar" | "c_uchar" | "u8" => 1,
            "c_short" | "c_ushort" | "u16" => 2,
            "c_int" | "c_uint" | "u32" | "f32" => 4,
            "c_long" | "c_ulong" | "c_longlong" | "c_ulonglong" | "u64" | "usize" | "f64" => 8,
            _ => bail!("the size of {name} is not known"),
        },
    };
    Ok(Layout { size, align: size, fields: Vec::new() })
}

fn record_layout<'a>(header: &'a Header, record: &'a Record) -> Result<Layout<'a>> {
    let mut whole = Layout { size: 0, align: record.align.unwrap_or(1), fields: Vec::new() };
    for (name, ty) in &record.fields {
        let part = layout(header, ty)?;
        let offset = if record.is_union { 0 } else { whole.size.next_multiple_of(part.align) };
        whole.size = whole.size.max(offset + part.size);
        whole.align = whole.align.max(part.align);
        if name.starts_with("__bindgen_anon") {
            let moved = |field: Field<'a>| Field { offset: offset + field.offset, ..field };
            whole.fields.extend(part.fields.into_iter().map(moved));
        } else {
            whole.fields.push(Field { name, offset, ty });
        }
    }
    whole.size = whole.size.next_multiple_of(whole.align);
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a function that reaches a struct of `c_int`s through a pointer stays the same.
    fn same(old: &[&str], new: &[&str]) -> bool {
        let [old, new] = [old, new].map(|names| {
            let fields = names.iter().map(|name| (name.to_string(), Type::Named("c_int".into())));
            let record = Record { is_union: false, align: None, fields: fields.collect() };
            Header { types: [("S".into(), Definition::Record(record))].into(), ..Header::default() }
        });
        let pointer = Type::Pointer { mutable: true, to: Type::Named("S".into()).into() };
        let signature = Signature { parameters: vec![("s".into(), pointer)], result: None };
        let comparison = Comparison { old: &old, new: &new, deep: true };
        comparison.same_signature(&signature, &signature).unwrap()
    }

    #[test]
    fn spending_a_reserved_field_is_no_difference() {
        assert!(same(&["a", "reserved"], &["a", "b"]));
    }

    #[test]
    fn growing_moving_or_replacing_a_field_is_a_difference() {
        assert!(!same(&["a"], &["a", "b"]));
        assert!(!same(&["a", "b"], &["b", "a"]));
        assert!(!same(&["a", "b"], &["a", "c"]));
    }
}
