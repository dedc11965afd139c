//! PTX text: its header, its kernels, and whether it is whole. The grammar is left to the driver.

mod header;
mod tokens;

use std::ffi::CStr;

use super::error::fail;
use super::{Code, Entry, Format, Image, ImageError, ImageErrorKind, Loadable};
use header::Header;
use tokens::{Token, tokens};

/// The first token that is not a comment.
pub(super) fn first_token(bytes: &[u8]) -> Option<&[u8]> {
    let text = until_nul(without_bom(bytes));
    let (_, range) =
        tokens(text).find(|(token, _)| !matches!(token, Token::Comment | Token::OpenComment))?;
    Some(&text[range])
}

pub(super) fn is_ptx(bytes: &[u8]) -> bool {
    first_token(bytes) == Some(b".version")
}

pub(super) fn parse(bytes: &[u8]) -> Result<Image<'_>, ImageError> {
    let bytes = without_bom(bytes);
    let text = until_nul(bytes);
    if bytes[text.len()..].iter().any(|&byte| byte != 0 && !byte.is_ascii_whitespace()) {
        return Err(stray_nul(bytes));
    }

    let outline = Outline::of(text);
    if let Some((what, start)) = outline.unfinished {
        fail!(
            Truncated,
            "the PTX is truncated: it ends inside the {what} that starts on line {}; \
             copy it again, and pass its whole length",
            line(text, start)
        );
    }
    let Header { version, target, is_ahead_of_version, .. } = checked_header(text, &outline)?;
    let entry = Entry {
        ptx_version: Some(version),
        has_bad_header: is_ahead_of_version,
        ..Entry::new(Code::Ptx, target)
    };
    Ok(Image {
        format: Format::Ptx,
        bytes: &bytes[..bytes.len().min(text.len() + 1)],
        entries: vec![entry],
        payloads: vec![(Code::Ptx, text)],
    })
}

/// Whether `bytes` are PTX with a header that no ptxas takes.
pub(super) fn has_bad_header(bytes: &[u8]) -> bool {
    let text = until_nul(without_bom(bytes));
    is_ptx(text)
        && checked_header(text, &Outline::of(text)).ok().is_none_or(|it| it.is_ahead_of_version)
}

/// The header, if the rest of the text agrees with it.
fn checked_header(text: &[u8], outline: &Outline<'_>) -> Result<Header, ImageError> {
    let header = header::parse(text)?;
    if header.version.first_driver().is_none() {
        return Ok(header);
    }
    if let Some((directive, start)) = outline.last_header_directive.filter(|it| it.1 >= header.end)
    {
        fail!(
            Malformed,
            "the PTX has {} on line {}, after its header has ended; start it with one .version, \
             .target and .address_size, in that order, and load joined files one at a time",
            directive.escape_ascii(),
            line(text, start)
        );
    }
    if header.debug && !outline.has_debug_data {
        fail!(Malformed, "the PTX has debug in .target, and no debug sections; remove the option");
    }
    Ok(header)
}

/// The error for text that goes on after a NUL.
pub(super) fn stray_nul(bytes: &[u8]) -> ImageError {
    let message = format!(
        "the PTX has a NUL on line {}, and the driver would ignore what follows it; \
         remove the NUL, or pass only the text before it",
        line(bytes, until_nul(bytes).len())
    );
    ImageError::new(ImageErrorKind::Malformed, message)
}

pub(super) fn kernel_names(bytes: &[u8]) -> Vec<&[u8]> {
    Outline::of(until_nul(bytes)).kernels
}

/// The name in each `.visible` declaration.
#[cfg(feature = "jit")]
pub(super) fn visible_names(bytes: &[u8]) -> Vec<&[u8]> {
    let (text, mut names, mut is_visible, mut depth) = (until_nul(bytes), Vec::new(), false, 0);
    for (token, range) in tokens(text) {
        match (token, &text[range]) {
            (Token::Word, b".visible") => is_visible = true,
            // A function's result and a variable's attributes come before the name.
            (Token::Mark(b'('), _) => depth += 1,
            (Token::Mark(b')'), _) => depth -= 1,
            (Token::Word, [b'.' | b'0'..=b'9', ..]) => {}
            (Token::Word, name) if depth == 0 && std::mem::take(&mut is_visible) => {
                names.push(name)
            }
            _ => {}
        }
    }
    names
}

/// The driver refuses non-ASCII bytes even in comments and file names, and doesn't end a comment
/// at a lone carriage return. Both are replaced in place, so that lines keep their numbers.
pub(super) fn loadable(bytes: &[u8]) -> Loadable<'_> {
    let text = until_nul(bytes);
    let lone_return = |at: usize| text[at] == b'\r' && ends_line(text, at);
    let plain = text.is_ascii() && !(text.contains(&b'\r') && (0..text.len()).any(lone_return));
    if plain && text.len() < bytes.len() {
        return Loadable::borrow(bytes);
    }
    Loadable::copy(text, |copy| {
        if plain {
            return;
        }
        (0..text.len()).filter(|&at| lone_return(at)).for_each(|at| copy[at] = b'\n');
        for (token, range) in tokens(text) {
            if matches!(token, Token::Comment | Token::Quoted) {
                copy[range].iter_mut().filter(|byte| !byte.is_ascii()).for_each(|b| *b = b'?');
            }
        }
    })
}

fn line(text: &[u8], offset: usize) -> usize {
    1 + (0..offset).filter(|&at| ends_line(text, at)).count()
}

/// `\r\r\n` is one line end: it is what a second conversion to CRLF leaves.
fn ends_line(text: &[u8], at: usize) -> bool {
    match text[at..] {
        [b'\r', b'\n', ..] | [b'\r', b'\r', b'\n', ..] => false,
        [b'\r' | b'\n', ..] => true,
        _ => false,
    }
}

fn without_bom(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix("\u{feff}".as_bytes()) {
        bytes = rest;
    }
    bytes
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

/// The statements at the top level, outside all braces and parentheses.
#[derive(Default)]
struct Outline<'a> {
    /// The last `.version`, `.target` or `.address_size`, and its offset.
    last_header_directive: Option<(&'a [u8], usize)>,
    has_debug_data: bool,
    kernels: Vec<&'a [u8]>,
    /// What is still open at the end, and the offset where it starts.
    unfinished: Option<(&'static str, usize)>,
}

impl<'a> Outline<'a> {
    fn of(text: &'a [u8]) -> Self {
        let mut outline = Self::default();
        let (mut depth, mut bracket) = (0_usize, 0);
        let mut open = None;
        let mut before: [&[u8]; 2] = [b""; 2];
        for (token, range) in tokens(text) {
            let (start, word) = (range.start, &text[range]);
            if depth == 0 && matches!(word, b".version" | b".target" | b".address_size") {
                outline.last_header_directive = Some((word, start));
            }
            outline.has_debug_data |= matches!(word, b".section" | b".file" | b".loc" | b"DWARF");
            match token {
                Token::Comment => continue,
                Token::OpenComment => open = Some(("comment", start)),
                Token::Mark(b'{' | b'(') => {
                    bracket = if depth == 0 { start } else { bracket };
                    depth += 1;
                }
                Token::Mark(b'}' | b')') if depth > 0 => {
                    depth -= 1;
                    open = open.filter(|_| depth > 0 || word == b")");
                }
                Token::Mark(b';') if depth == 0 => open = None,
                Token::Word if depth == 0 => match (before, word) {
                    (_, b".version") => open = Some(("header", start)),
                    // A module may be only a header, once that has named its target.
                    ([_, b".target"], _) => open = None,
                    // A prototype needs no semicolon, so nothing tells whether it is whole.
                    (_, b".func") | ([_, b".extern"], b".entry") => open = None,
                    ([b".extern", b".entry"], _) => {}
                    ([_, b".entry"], _) => outline.kernels.push(word),
                    (_, b".entry") => open = Some(("kernel", start)),
                    (_, b".visible" | b".weak" | b".global" | b".const" | b".shared") => {
                        open = Some(("declaration", start));
                    }
                    _ => {}
                },
                _ => {}
            }
            before = [before[1], word];
        }
        outline.unfinished = open.or((depth > 0).then_some(("block", bracket)));
        outline
    }
}
