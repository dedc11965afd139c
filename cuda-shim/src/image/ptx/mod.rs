//! PTX text: its header, its kernels, and whether it is whole. The grammar is left to the driver.

mod tokens;

use std::ffi::CStr;

use super::error::fail;
use super::target::Stage;
use super::{Code, Entry, Format, Image, ImageError, ImageErrorKind, Loadable, PtxVersion, Target};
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
    let Some(version) = outline.version.and_then(version) else {
        fail!(Malformed, "the PTX has no number after .version; write one like `.version 8.0`");
    };
    let Some(target) = outline.target else {
        fail!(Malformed, "the PTX names no target; add a line like `.target sm_75` after .version");
    };
    let target = str::from_utf8(target).ok().and_then(|name| name.parse().ok());
    let entry = Entry {
        code: Code::Ptx,
        target: target.map(|target| Target { stage: Stage::Virtual, ..target }),
        ptx_version: Some(version),
        compressed: false,
    };
    Ok(Image {
        format: Format::Ptx,
        bytes: &bytes[..bytes.len().min(text.len() + 1)],
        entries: vec![entry],
        payloads: vec![(Code::Ptx, text)],
    })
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

fn version(word: &[u8]) -> Option<PtxVersion> {
    let (major, minor) = str::from_utf8(word).ok()?.split_once('.')?;
    Some(PtxVersion { major: major.parse().ok()?, minor: minor.parse().ok()? })
}

/// What stands outside all brackets.
#[derive(Default)]
struct Outline<'a> {
    version: Option<&'a [u8]>,
    /// The last one named, which is the one that the driver obeys.
    target: Option<&'a [u8]>,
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
                    ([_, b".version"], _) => outline.version = Some(word),
                    ([_, b".target"] | [_, b","], [b's', b'm', b'_', ..])
                    | ([_, b".target"], [b'c', b'o', b'm', b'p', ..])
                        if matches!(open, Some(("header", _))) =>
                    {
                        outline.target = Some(word);
                    }
                    (_, b".target") => open = Some(("header", start)),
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
        // A module may be only a header, once that has named its target.
        open = open.filter(|&(what, _)| what != "header" || outline.target.is_none());
        outline.unfinished = open.or((depth > 0).then_some(("block", bracket)));
        outline
    }
}
