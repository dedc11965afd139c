//! Arrow's format strings.

use crate::Result;
use crate::error::refuse;

/// The bits in one value of `format`, unless that is not a fixed-width primitive type.
#[track_caller]
pub(super) fn width(call: &'static str, format: &str) -> Result<usize> {
    let bits = match format {
        "b" => Some(1),
        "c" | "C" => Some(8),
        "s" | "S" | "e" => Some(16),
        "i" | "I" | "f" | "tdD" | "tts" | "ttm" | "tiM" => Some(32),
        "l" | "L" | "g" | "tdm" | "ttu" | "ttn" | "tDs" | "tDm" | "tDu" | "tDn" | "tiD" => Some(64),
        "tin" => Some(128),
        _ if format.contains('\0') => None,
        _ => match format.split_once(':') {
            Some(("tss" | "tsm" | "tsu" | "tsn", _time_zone)) => Some(64),
            Some(("w", bytes)) => positive(bytes).and_then(|bytes| bytes.checked_mul(8)),
            Some(("d", parameters)) => decimal(parameters),
            _ => None,
        },
    };
    match bits {
        Some(bits) => Ok(bits),
        None => refuse!(
            Unsupported,
            call,
            "the format {format:?} is not that of a fixed-width primitive type; exchange a nested array's children one by one"
        ),
    }
}

fn positive(digits: &str) -> Option<usize> {
    let number: i32 = digits.parse().ok()?;
    (number > 0 && !digits.starts_with('+')).then_some(number as usize)
}

/// `precision,scale` and perhaps `,bits`.
fn decimal(parameters: &str) -> Option<usize> {
    let mut parameters = parameters.splitn(3, ',');
    positive(parameters.next()?)?;
    parameters.next()?.parse::<i32>().ok()?;
    parameters.next().map_or(Some(128), positive).filter(|bits| [32, 64, 128, 256].contains(bits))
}
