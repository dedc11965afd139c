//! Writes the members of `detail`'s base templates out in each class that has them, since Doxygen
//! does not instantiate templates.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use regex::{Captures, Regex};

use crate::generate::Files;
use crate::rewrite::{replace, try_replace};

/// The class templates of the C++ headers, by name.
pub struct Bases(BTreeMap<String, Template>);

struct Template {
    parameters: Vec<String>,
    /// Empty if it has none.
    base: String,
    /// The text between `public:` and `private:`.
    members: String,
}

impl Bases {
    pub fn find(headers: &Files) -> Result<Self> {
        let class = Regex::new(
            r"(?ms)^template <([^<>]+)>\nclass (\w+)(?: : public ([^{]+))? \{\npublic:\n(.*?)^(?:private:|\};)",
        )?;
        let name = Regex::new(r"\(\*(\w+)\)|(\w+)$")?;
        let mut templates = BTreeMap::new();
        for found in headers.iter().flat_map(|(_, source)| class.captures_iter(source)) {
            let names = list(&found[1]).into_iter().filter_map(|it| name.captures(it));
            let template = Template {
                parameters: names.map(|it| it.extract::<1>().1[0].to_owned()).collect(),
                base: found.get(3).map_or("", |base| base.as_str()).into(),
                members: found[4].into(),
            };
            templates.insert(found[2].to_owned(), template);
        }
        Ok(Self(templates))
    }

    /// `source`, with each class deriving from its nearest public base, and holding the members of
    /// those between.
    pub fn write_out(&self, source: &str) -> Result<String> {
        let class = r"(?ms)^class (\w+)\s+: public (detail::[^{]+) \{$(.*?)^\};";
        try_replace(source, class, |found| {
            let (_, [class, base, own]) = found.extract();
            let (base, members) = self.inherit(class, base, own)?;
            let base = if base.is_empty() { base } else { format!(" : public {base}") };
            Ok(format!("class {class}{base} {{{members}}};"))
        })
    }

    /// The nearest public base from `base` on, and `own` with the members that come before that.
    fn inherit(&self, class: &str, base: &str, own: &str) -> Result<(String, String)> {
        let hidden = Regex::new(r"(?s)^(?:detail::)?(ref|owner|handle_ref|handle_owner)<(.*)>$")?;
        let Some(found) = hidden.captures(base) else { return Ok((base.into(), own.into())) };
        let (_, [name, arguments]) = found.extract();
        let template = self.0.get(name).with_context(|| format!("no header defines {name}"))?;
        let fill_in = |text| template.fill_in(text, &list(arguments));

        let inherits_constructors = Regex::new(r"(?m)^    using [^=\n]+::\w+;\n")?;
        let mut members = fill_in(&template.members)?;
        let constructor =
            |rest: &str| format!(r"(?m)(^    ///.*\n)+    (explicit )?{name}\({rest}.*\n");
        if !inherits_constructors.is_match(own) {
            members = replace(&members, &constructor(""), "")?;
        } else if own.contains(&format!(" {class}(caller at = {{}})")) {
            members = replace(&members, &constructor(r"\)"), "")?;
        }
        // Only the code names the class. In a comment, "owner" and "ref" are words.
        let members = try_replace(&members, &format!(r"///.*|using .*|\b{name}\b"), |it| {
            Ok(if &it[0] == name { class } else { &it[0] }.into())
        })?;
        let (base, members) = self.inherit(class, &fill_in(&template.base)?, &members)?;
        Ok((base, format!("{}\npublic:\n{members}", inherits_constructors.replace(own, ""))))
    }
}

impl Template {
    /// `text` with `arguments` in place of the parameters. A pack has one argument or none.
    fn fill_in(&self, text: &str, arguments: &[&str]) -> Result<String> {
        let names = self.parameters.join("|");
        let parameter = Regex::new(&format!(r"typename \w+::|\b({names})\b(?:\.\.\.( \w+, ))?"))?;
        let filled = parameter.replace_all(text, |found: &Captures| {
            let name = found.get(1).map(|name| name.as_str());
            let index = self.parameters.iter().position(|it| Some(it.as_str()) == name);
            let variable = found.get(2).map_or("", |variable| variable.as_str());
            let argument = index.and_then(|index| arguments.get(index));
            argument.map(|argument| format!("{argument}{variable}")).unwrap_or_default()
        });
        Ok(filled.into_owned())
    }
}

/// The items of a template's list, none of which has a comma of its own.
fn list(text: &str) -> Vec<&str> {
    text.split(',').map(str::trim).collect()
}
