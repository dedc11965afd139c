//! The reference's topics, and which files' items each one holds.

/// A page for each language that has a file here.
pub struct Topic {
    pub title: &'static str,
    /// Modules of the C ABI's crate, and hand-written headers, without their extensions.
    pub c: &'static [&'static str],
    /// Headers in `include/cuda_shim`, without their extension.
    pub cpp: &'static [&'static str],
}

const fn topic(
    title: &'static str,
    c: &'static [&'static str],
    cpp: &'static [&'static str],
) -> Topic {
    Topic { title, c, cpp }
}

pub const TOPICS: &[Topic] = &[
    topic("Errors", &["error"], &["error"]),
    topic("Check and launch macros", &["cuda_shim_macros"], &[]),
    topic("Devices", &["device"], &["device"]),
    topic("The driver and contexts", &["library", "context"], &["context", "handle"]),
    topic("Streams", &["stream", "callback", "release", "stream_values"], &["stream"]),
    topic("Events and barriers", &["event", "barrier"], &["event", "barrier"]),
    topic("Green contexts", &["green_context"], &["green_context"]),
    topic(
        "Buffers",
        &["buffer", "stream_ordered", "foreign", "managed"],
        &["buffer", "view", "host_span"],
    ),
    topic("Copies and fills", &["copy", "fill"], &[]),
    topic("Pools", &["pool", "pool_sharing"], &["pool"]),
    topic("Pointer queries", &["pointer_info"], &["pointer_info"]),
    topic("Sharing between processes", &["ipc"], &["ipc"]),
    topic(
        "Virtual memory",
        &["virtual_memory", "growing_buffer"],
        &["virtual_memory", "growing_buffer"],
    ),
    topic("DLPack and Arrow", &["dlpack", "arrow"], &["exchange"]),
    topic("Compiling", &["jit"], &["jit"]),
    topic("Images", &["image"], &["image"]),
    topic(
        "Modules and libraries",
        &["module", "kernel_library", "names"],
        &["module", "library", "names"],
    ),
    topic("Kernels and launches", &["kernel", "launch", "arguments"], &["kernel", "arguments"]),
    topic("Kernels compiled by nvcc", &["cuda_shim_nvcc"], &[]),
    topic("Tensor maps", &["tensor_map"], &["tensor_map"]),
    topic("Graphs", &["graph", "graph_exec"], &["graph"]),
    topic("Batches", &["batch", "library_step", "miss"], &["batch", "library_step"]),
    topic("Arrow structs", &["cuda_shim_arrow"], &[]),
    topic("The drop-in", &["cushim_driver"], &[]),
    topic("The fake driver", &["cuda_fake"], &[]),
];

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cpp,
}

impl Language {
    /// The name of its top group in Doxygen, and its title.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::C => ("c", "C"),
            Self::Cpp => ("cpp", "C++"),
        }
    }
}

impl Topic {
    fn files(&self, language: Language) -> &[&str] {
        match language {
            Language::C => self.c,
            Language::Cpp => self.cpp,
        }
    }

    fn group(&self, language: Language) -> String {
        let words = self.title.to_lowercase().replace([' ', '-'], "_");
        format!("{}_{words}", language.names().0)
    }
}

/// The name of the Doxygen group for the items of `file`.
pub fn group_of(language: Language, file: &str) -> anyhow::Result<String> {
    match TOPICS.iter().find(|topic| topic.files(language).contains(&file)) {
        Some(topic) => Ok(topic.group(language)),
        None => anyhow::bail!("`{file}` is in no topic of the reference; add it in {}", file!()),
    }
}

/// Defines every group. Each one's text is what `introduction` gives for its files.
pub fn groups(introduction: impl Fn(Language, &str) -> String) -> String {
    let mut lines = Vec::new();
    for (language, other) in [(Language::Cpp, Language::C), (Language::C, Language::Cpp)] {
        let (top, name) = language.names();
        lines.push(format!("/**\n\\defgroup {top} {name}\n*/"));
        for topic in TOPICS.iter().filter(|topic| !topic.files(language).is_empty()) {
            let (group, title) = (topic.group(language), topic.title);
            lines.push(format!("/**\n\\defgroup {group} {title}\n\\ingroup {top}\n\\details"));
            let texts = topic.files(language).iter().map(|file| introduction(language, file));
            let texts = texts.filter(|text| text.trim_end_matches('.') != title);
            lines.extend(texts.map(|text| text + "\n"));
            if !topic.files(other).is_empty() {
                let (group, name) = (topic.group(other), other.names().1);
                lines.push(format!("See also \\ref {group} \"the same topic in {name}\"."));
            }
            lines.push("*/".into());
        }
    }
    lines.join("\n")
}
