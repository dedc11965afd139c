//! Writes the calls that `tests/c/nulls.c` makes.

use std::fmt::Write;

/// The parameters whose types are pointers to functions.
const FUNCTIONS: [&str; 4] = ["callback", "function", "release", "calls"];

/// For each pointer that each function in the header takes, a call in which only that one is null.
pub fn of(header: &str) -> String {
    let functions = header.split_once("extern \"C\" {").unwrap().1.lines();
    let code: String = functions.filter(|line| !line.trim().starts_with(['/', '*', '#'])).collect();
    let mut cases = String::new();
    for (head, list) in code.split(");").filter_map(|prototype| prototype.split_once('(')) {
        let function = split_name(head).1;
        // Their streams are optional, and they have a suite of their own.
        if ["cushim_arrow_", "cushim_dlpack_"].iter().any(|it| function.starts_with(it)) {
            continue;
        }
        let parameters: Vec<_> = list.split(',').map(split_name).collect();
        for (index, &(kind, name)) in parameters.iter().enumerate() {
            let is_pointer = kind.contains('*') || FUNCTIONS.contains(&name);
            let may_be_null = ["options", "user_data", "address"].contains(&name)
                || (function, name) == ("cushim_stream_add_host_function", "release")
                || ["_destroy", "_pop", "stream_borrow", "stream_adopt"]
                    .iter()
                    .any(|end| function.ends_with(end) && index == 0);
            if is_pointer && !may_be_null {
                let mut values: Vec<_> = parameters.iter().map(sample).collect();
                values[index] = "NULL".into();
                writeln!(cases, "NULL_CASE({function}, {name}, {});", values.join(", ")).unwrap();
            }
        }
    }
    cases
}

/// A declaration's type and name.
fn split_name(declaration: &str) -> (&str, &str) {
    declaration.split_at(declaration.rfind([' ', '*']).map_or(0, |last| last + 1))
}

/// An argument that is good enough to get past the checks, in the terms of `nulls.c`.
fn sample(&(kind, name): &(&str, &str)) -> String {
    const OBJECTS: &str = "context green_context stream event barrier buffer pool image module names kernel graph graph_exec batch";
    const VIRTUAL_MEMORY: &str = "reservation physical_memory mapping growing_buffer";
    const KERNELS: &str = "library arguments program linker";
    let kind = kind.trim().trim_start_matches("const ");
    let object = |end| {
        let noun = kind.strip_prefix("cushim_")?.strip_suffix(end)?;
        OBJECTS
            .split(' ')
            .chain(VIRTUAL_MEMORY.split(' '))
            .chain(KERNELS.split(' '))
            .find(|known| *known == noun)
    };
    match (object(" *"), object(" *const *"), name) {
        (Some(noun), ..) => noun.into(),
        (_, Some(noun), _) => format!("&{noun}"),
        (.., "name" | "path" | "message") => "\"add\"".into(),
        _ if FUNCTIONS.contains(&name) => name.into(),
        (.., "shape") => "&shape".into(),
        (.., "device" | "peer" | "processor") if kind == "int" => "0".into(),
        _ if kind.contains('*') => "scratch()".into(),
        _ => "1".into(),
    }
}
