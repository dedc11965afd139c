//! What the compilers' options mean for the cache.
//!
//! Only those that are known to read and write no file are cached, so an option of a later release
//! costs a compile, and never gives a stale kernel.

use std::path::PathBuf;

use crate::Result;
use crate::error::refuse;

/// NVRTC's and nvJitLink's, without their dashes.
const TOUCH_NO_FILE: &str = "D U define-macro undefine-macro std device-c dc device-w dw \
    relocatable-device-code rdc extensible-whole-program ewp dopt Ofast-compile Ofc maxrregcount ftz \
    prec-sqrt prec-div fmad fma fno-signed-zeros ffinite-math-only use_fast_math \
    extra-device-vectorization modify-stack-limit dlink-time-opt dlto gen-opt-lto jump-table-density \
    jtd device-stack-protector no-cache frandom-seed no-source-include builtin-move-forward \
    builtin-initializer-list disable-warnings w Wreorder Wconversion warning-as-error Werror \
    fmax-errors restrict device-as-default-execution-space default-device device-int128 \
    device-float128 optimization-info opt-info display-error-number err-no no-display-error-number \
    no-err-no diag-error diag-suppress diag-warn brief-diagnostics brief-diag split-compile \
    split-compile-extended minimal lto O0 O1 O2 O3 g verbose kernels-used variables-used \
    optimize-unused-variables";
/// The same for the assembler that both run.
const OF_PTXAS: &str = "v verbose O0 O1 O2 O3 opt-level dlcm def-load-cache dscm def-store-cache \
    maxrregcount warn-spills warn-on-spills warn-lmem-usage warn-on-local-memory-usage Werror \
    warning-as-error w disable-warnings";
/// Those whose value may be the next option, and start with a dash.
const TAKE_A_VALUE: &str = "I include-path include pre-include Xptxas ptxas-options D define-macro \
    U undefine-macro std";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Effects {
    /// Each with the index of the option that ends in it.
    pub include_folders: Vec<(usize, PathBuf)>,
    /// A header is included from the current folder, ahead of the source.
    pub pre_includes: bool,
    /// The output has the source's absolute path.
    pub has_debug_info: bool,
    pub not_cacheable: Option<String>,
}

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

/// An option's name without its dashes, and the value that is joined to it.
fn split(option: &str) -> (&str, Option<&str>) {
    let bare = option.trim_start_matches('-');
    let is_letter = !option.starts_with("--") && bare.starts_with(['D', 'U', 'I']);
    let end = if is_letter { 1 } else { bare.find(['=', ' ']).unwrap_or(bare.len()) };
    let (name, rest) = bare.split_at(end);
    (name, (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest).trim_start()))
}

#[track_caller]
pub(super) fn effects(call: &'static str, options: &[String]) -> Result<Effects> {
    let (mut effects, mut rest) = (Effects::default(), options.iter().peekable());
    while let Some(option) = rest.next() {
        let (name, joined) = split(option.trim_start());
        // It would take the next option, which is one of the shim's own.
        if joined.is_none() && rest.peek().is_none() && is_in(TAKE_A_VALUE, name) {
            refuse!(
                InvalidArgument,
                call,
                "the last option, {option:?}, has no value; give it one"
            );
        }
        let is_value = |next: &&String| is_in(TAKE_A_VALUE, name) || !next.starts_with('-');
        let value = joined.or_else(|| rest.next_if(is_value).map(String::as_str)).unwrap_or("");
        let mut is_known = true;
        match name {
            "arch" | "gpu-architecture" => refuse!(
                InvalidArgument,
                call,
                "the option {option:?} names an architecture; give that as the target instead"
            ),
            "I" | "include-path" => {
                effects.include_folders.push((options.len() - rest.len() - 1, value.into()))
            }
            "include" | "pre-include" => effects.pre_includes = true,
            "G" | "device-debug" | "lineinfo" | "generate-line-info" => {
                effects.has_debug_info = true
            }
            "Xptxas" | "ptxas-options" => {
                let mut words = value.split([' ', ',']).filter(|word| !word.is_empty());
                is_known = words.all(|word| is_in(OF_PTXAS, split(word).0));
            }
            _ => is_known = is_in(TOUCH_NO_FILE, name),
        }
        if !is_known {
            effects.not_cacheable = Some(format!("the option {option:?} may read or write a file"));
        }
    }
    Ok(effects)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(options: &[&str]) -> Effects {
        effects("", &options.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn every_spelling_of_an_include_folder_is_seen() {
        let options =
            ["-Ia", "-I=b", "-I c", "-I", "d", "--include-path=e", "--include-path", "f g"];
        let folders = [(0, "a"), (1, "b"), (2, "c"), (4, "d"), (5, "e"), (7, "f g")];
        let folders = folders.map(|(index, folder)| (index, folder.into())).into();
        assert_eq!(of(&options), Effects { include_folders: folders, ..Effects::default() });
    }

    #[test]
    fn last_option_that_lacks_its_value_is_refused() {
        for last in ["-I", "-D", "--std"] {
            let error = effects("", &["-w".into(), last.into()]).unwrap_err();
            assert!(error.message().contains(&format!("{last:?}, has no value")), "{error}");
        }
    }

    #[test]
    fn only_options_that_touch_no_file_are_cached() {
        let pure =
            ["-DA=1", "-D", "B", "--std", "c++17", "-Xptxas", "-v", "--ptxas-options=-O1,-dlcm=cg"];
        assert_eq!(of(&pure), Effects::default());
        for option in
            ["--use-pch=a", "-pch", "--time=t", "-Xptxas=--options-file=f", "--of-tomorrow"]
        {
            assert!(of(&["-w", option]).not_cacheable.unwrap().contains(option));
        }
    }
}
