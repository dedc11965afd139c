//! Finds what source text depends on, other than the headers that it includes.

use std::path::PathBuf;

use memchr::memmem;

use crate::jit::text::path_of;

const OF_THE_CLOCK: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];
/// Libraries wrap `__has_include` in macros such as `_CCCL_HAS_INCLUDE`.
const HAS_INCLUDE: [&[u8]; 2] = [b"has_include", b"HAS_INCLUDE"];

/// A header whose presence is tested.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Tested {
    pub name: PathBuf,
    pub is_quoted: bool,
}

/// The headers that `text` may test for, or else what it uses that a cache can't follow. Comments
/// and skipped branches count too, which errs toward compiling again.
pub(super) fn scan(text: &[u8]) -> Result<Vec<Tested>, &'static str> {
    if let Some(name) =
        OF_THE_CLOCK.iter().find(|name| memmem::find(text, name.as_bytes()).is_some())
    {
        return Err(name);
    }
    let mut tested = Vec::new();
    for at in HAS_INCLUDE.iter().flat_map(|word| memmem::find_iter(text, word)) {
        let word = text[at..].iter().take_while(|byte| is_in_word(byte)).count();
        let argument = blank(&text[at + word..]).strip_prefix(b"(").map(blank);
        if let Some(header) = argument.and_then(header_name) {
            tested.push(header);
            continue;
        }
        let is_harmless = match defined_by(line_before(text, at + word)) {
            // The uses of a wrapper are scanned in its place.
            Some(name) => HAS_INCLUDE.iter().any(|word| memmem::find(name, word).is_some()),
            None => argument.is_none(),
        };
        if !is_harmless {
            return Err("__has_include through a macro");
        }
    }
    Ok(tested)
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Skips spaces, comments and line continuations.
fn blank(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [b' ' | b'\t', rest @ ..]
            | [b'\\', b'\n', rest @ ..]
            | [b'\\', b'\r', b'\n', rest @ ..] => rest,
            [b'/', b'*', rest @ ..] => {
                memmem::find(rest, b"*/").map_or(&[], |end| &rest[end + 2..])
            }
            _ => return text,
        };
    }
}

fn header_name(text: &[u8]) -> Option<Tested> {
    let (close, rest) = match text {
        [b'"', rest @ ..] => (b'"', rest),
        [b'<', rest @ ..] => (b'>', rest),
        _ => return None,
    };
    let end = memchr::memchr2(close, b'\n', rest).filter(|end| rest[*end] == close)?;
    Some(Tested { name: path_of(&rest[..end]), is_quoted: close == b'"' })
}

/// The line up to `end`, with those that it continues.
fn line_before(text: &[u8], end: usize) -> &[u8] {
    let is_continued = |at: &usize| text[..*at].ends_with(b"\\") || text[..*at].ends_with(b"\\\r");
    let newline = memchr::memrchr_iter(b'\n', &text[..end]).find(|at| !is_continued(at));
    &text[newline.map_or(0, |at| at + 1)..end]
}

/// The macro that `line` defines.
fn defined_by(line: &[u8]) -> Option<&[u8]> {
    let name = blank(blank(blank(line).strip_prefix(b"#")?).strip_prefix(b"define")?);
    Some(&name[..name.iter().take_while(|byte| is_in_word(byte)).count()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tested_headers_are_found_through_wrappers_comments_and_continuations() {
        let text = "#ifdef __has_include\n# define MY_HAS_INCLUDE(x) \\\n __has_include(x)\n#endif\n\
                    #if defined(__has_include) && __has_include /* */ ( \\\r\n<a/b.h>) || MY_HAS_INCLUDE(\"c.h\")\n";
        let tested = |name: &str, is_quoted| Tested { name: name.into(), is_quoted };
        assert_eq!(scan(text.as_bytes()), Ok(vec![tested("a/b.h", false), tested("c.h", true)]));
    }

    #[test]
    fn what_cannot_be_followed_is_named() {
        for text in [
            "#if __has_include(NAME)",
            "#define HAS __has_include",
            "#define H(x) \\\n__has_include(x)",
        ] {
            assert_eq!(scan(text.as_bytes()), Err("__has_include through a macro"), "{text}");
        }
        assert_eq!(scan(b"puts(__TIME__);"), Err("__TIME__"));
    }
}
