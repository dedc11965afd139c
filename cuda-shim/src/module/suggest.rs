//! What the caller probably meant by a kernel name that is not there.

use std::collections::BinaryHeap;

const MOST: usize = 5;

pub(super) fn missing(
    wanted: &str,
    names: Option<Vec<String>>,
    instantiated: &[&String],
) -> String {
    let is_sibling = |name: &&String| name.split('<').next() == wanted.split('<').next();
    let siblings: Vec<_> = instantiated.iter().copied().filter(is_sibling).collect();
    let hint = match names {
        _ if !siblings.is_empty() => format!("its program instantiated {}", list(&siblings)),
        _ if wanted.contains('<') => {
            "a template has that name only if its program was told to `instantiate` it".to_owned()
        }
        None => "a C++ kernel has a mangled name unless it is extern \"C\"".to_owned(),
        Some(names) => hint(wanted, &names),
    };
    format!("the module has no kernel {wanted:?}; {hint}")
}

fn hint(wanted: &str, names: &[String]) -> String {
    let plain = wanted.rsplit("::").next().unwrap_or(wanted);
    let in_mangled = format!("{}{plain}", plain.len());
    let mangled: Vec<_> =
        names.iter().filter(|name| name.starts_with("_Z") && name.contains(&in_mangled)).collect();
    if !mangled.is_empty() {
        return format!(
            "it has the C++ kernel {}: use that name, or declare the kernel extern \"C\"",
            list(&mangled)
        );
    }
    let limit = (wanted.len() / 3).clamp(1, 4);
    let near: BinaryHeap<_> = names
        .iter()
        .filter(|name| name.len().abs_diff(wanted.len()) <= limit)
        .map(|name| (distance(wanted, name), name))
        .filter(|(distance, _)| *distance <= limit)
        .collect();
    // A heap sorts with kilobytes less code than a slice does.
    let near = near.into_sorted_vec();
    match (near.is_empty(), names.is_empty()) {
        (false, _) => format!(
            "did you mean {}?",
            list(&near.iter().map(|(_, name)| *name).collect::<Vec<_>>())
        ),
        (true, false) => format!("it has {}", list(&names.iter().collect::<Vec<_>>())),
        (true, true) => "it has no kernels at all".to_owned(),
    }
}

fn list(names: &[&String]) -> String {
    let shown: Vec<_> = names.iter().take(MOST).map(|name| format!("{name:?}")).collect();
    match names.len().saturating_sub(MOST) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The insertions, deletions, substitutions and swaps that turn one into the other, ignoring case.
fn distance(a: &str, b: &str) -> usize {
    let [a, b] = [a, b].map(|text| text.to_ascii_lowercase().into_bytes());
    let (mut older, mut old) = (Vec::new(), (0..=b.len()).collect::<Vec<_>>());
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let mut best = (old[j] + usize::from(a[i] != b[j])).min(old[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                best = best.min(older[j - 1] + 1);
            }
            row.push(best);
        }
        (older, old) = (old, row);
    }
    old[b.len()]
}

#[cfg(test)]
mod tests {
    fn hint(wanted: &str) -> String {
        super::hint(
            wanted,
            &["_ZN2ns5scaleEPfi", "a", "b", "c", "reduce", "saxpy"].map(String::from),
        )
    }

    #[test]
    fn slips_of_the_finger_get_the_near_name() {
        for slip in ["saxyp", "SAXPY", "saxp", "saxpyy", "daxpy"] {
            assert_eq!(hint(slip), "did you mean \"saxpy\"?", "{slip}");
        }
    }

    #[test]
    fn cpp_name_gets_its_mangled_form() {
        for name in ["scale", "ns::scale"] {
            assert!(hint(name).starts_with("it has the C++ kernel \"_ZN2ns5scaleEPfi\""), "{name}");
        }
    }

    #[test]
    fn unrelated_name_gets_a_short_list() {
        assert!(hint("transpose").ends_with("\"c\", \"reduce\" and 1 more"));
    }
}
