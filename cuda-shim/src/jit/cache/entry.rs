//! An entry's bytes. Numbers are little-endian, and a string or a list starts with its length.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 12 | `cushim cache` |
//! | 4 | [`VERSION`] |
//! | 32 | the key, so that an entry under another's name is not taken for it |
//! | 8 | XXH3 of the description, seeded with XXH3 of the image |
//! | a string | the description: the log, the symbols, and what was found at each path |
//! | the rest | the image |

use twox_hash::XxHash3_64;

use super::Hash;
use super::files::{Found, Stamp, State};
use crate::jit::compiled::Product;
use crate::jit::text::{bytes_of, path_of};

const MAGIC: &[u8; 12] = b"cushim cache";
/// Raise it when the layout changes, or what an entry must depend on. Any other is a miss.
const VERSION: u32 = 1;

fn checksum(description: &[u8], image: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(image), description)
}

/// All that comes before the image.
pub(super) fn head(key: &Hash, product: &Product, found: &[Found]) -> Vec<u8> {
    let mut out = Writer::default();
    out.string(product.log.as_bytes());
    out.number(product.symbols.0.len() as u64);
    for (name, symbol) in &product.symbols.0 {
        out.string(name.as_bytes());
        out.string(symbol.as_bytes());
    }
    out.number(found.len() as u64);
    for Found { path, state } in found {
        out.string(bytes_of(path));
        match state {
            State::Missing => out.number(0),
            State::Folder => out.number(1),
            State::File { hash, stamp } => {
                out.number(2);
                out.0.extend_from_slice(hash);
                stamp.0.into_iter().for_each(|part| out.number(part));
            }
        }
    }
    let mut head = Writer([&MAGIC[..], &VERSION.to_le_bytes(), key].concat());
    head.number(checksum(&out.0, &product.image));
    head.string(&out.0);
    head.0
}

pub(super) fn decode(mut bytes: Vec<u8>, key: &Hash) -> Option<(Product, Vec<Found>)> {
    let mut head = Reader(&bytes);
    let is_ours =
        head.array()? == *MAGIC && head.array()? == VERSION.to_le_bytes() && head.array()? == *key;
    let (sum, mut from) = (head.number()?, Reader(head.string()?));
    if !is_ours || sum != checksum(from.0, head.0) {
        return None;
    }
    let (mut product, mut found) =
        (Product { log: from.text()?, ..Product::default() }, Vec::new());
    for _ in 0..from.number()? {
        product.symbols.0.push((from.text()?, from.text()?));
    }
    for _ in 0..from.number()? {
        let path = path_of(from.string()?);
        let state = match from.number()? {
            0 => State::Missing,
            1 => State::Folder,
            2 => {
                let (hash, mut stamp) = (from.array()?, Stamp::default());
                for part in &mut stamp.0 {
                    *part = from.number()?;
                }
                State::File { hash, stamp }
            }
            _ => return None,
        };
        found.push(Found { path, state });
    }
    let start = bytes.len() - head.0.len();
    bytes.drain(..start);
    Some((Product { image: bytes, ..product }, found))
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, number: u64) {
        self.0.extend_from_slice(&number.to_le_bytes());
    }

    fn string(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let len = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..len)
    }

    fn text(&mut self) -> Option<String> {
        str::from_utf8(self.string()?).ok().map(String::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::Symbols;

    #[test]
    fn entry_reads_back_and_no_changed_or_cut_one_does() {
        let symbols = Symbols(vec![("f<int>".into(), "_Z1fIiEvv".into())]);
        let product = Product { image: b"image".into(), log: "é".into(), symbols };
        let states = [
            State::Missing,
            State::Folder,
            State::File { hash: [7; 32], stamp: Stamp([1, 2, 3, 4, 5]) },
        ];
        let found = Vec::from(states.map(|state| Found { path: "a/b.h".into(), state }));
        let bytes = [head(&[1; 32], &product, &found), product.image.clone()].concat();
        assert_eq!(decode(bytes.clone(), &[1; 32]), Some((product, found)));
        assert_eq!(decode(bytes.clone(), &[2; 32]), None);
        assert_eq!(decode([&bytes[..], &[0]].concat(), &[1; 32]), None);
        for at in 0..bytes.len() {
            assert_eq!(decode(bytes[..at].to_vec(), &[1; 32]), None, "cut at {at}");
            for bit in 0..8 {
                let mut changed = bytes.clone();
                changed[at] ^= 1 << bit;
                assert_eq!(decode(changed, &[1; 32]), None, "bit {bit} of byte {at}");
            }
        }
    }
}
