//! Rewriting text by regular expression.

use anyhow::{Context, Result};
use regex::{Captures, Regex};

/// [`Regex::replace_all`] of `pattern`.
pub fn replace(text: &str, pattern: &str, with: &str) -> Result<String> {
    Ok(Regex::new(pattern)?.replace_all(text, with).into_owned())
}

/// [`replace`] with a replacement that can fail.
pub fn try_replace(
    text: &str,
    pattern: &str,
    with: impl Fn(&Captures) -> Result<String>,
) -> Result<String> {
    let (mut result, mut done) = (String::new(), 0);
    for found in Regex::new(pattern)?.captures_iter(text) {
        let whole = found.get(0).context("a match has a group 0")?;
        result += &text[done..whole.start()];
        result += &with(&found)?;
        done = whole.end();
    }
    Ok(result + &text[done..])
}
