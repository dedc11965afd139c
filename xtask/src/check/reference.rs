//! The reference for C and C++ builds with no warning, and anything undocumented would give one.

use anyhow::{Result, ensure};

use crate::reference;

/// Each name that starts with `bare` should be warned of.
const MISTAKES: &str = r"/// \file

int bare_function(void);
static inline void bare_inline_function(void) {}
typedef int bare_typedef;
struct bare_struct {};
namespace bare_namespace { void inside(); }
#define bare_macro(x) x

/// See \ref bare_link.
namespace outer {
void bare_free_function();
/// Documented.
class holder {
public:
    int bare_field;
    void bare_method();
};
/// Documented.
enum class choice { bare_enumerator = 1 };
}
";

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    reference::write(scratch.path())?;

    let inputs = vec![("mistakes.hpp".into(), MISTAKES.into())];
    let warnings = reference::doxygen(&inputs, scratch.path())?.join("\n");
    for name in regex::Regex::new(r"bare_\w+")?.find_iter(MISTAKES).map(|name| name.as_str()) {
        ensure!(warnings.contains(name), "no warning names {name}; there are only:\n{warnings}");
    }
    Ok(())
}
