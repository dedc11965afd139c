//! Reads the declarations of a PTX file, and skips the code.

use std::ffi::CString;

use super::contents::{Entry, Image, Machine, Variable, lay_out};
use crate::error::{Error, Result, ensure, error};

pub fn check_version(version: (u32, u32), machine: Machine) -> Result {
    let newest = match (machine.driver_version / 1000, machine.driver_version % 1000 / 10) {
        (12, minor @ 6..) => (8, minor - 1),
        (major, minor) => (major.saturating_sub(4), minor),
    };
    ensure!(
        version <= newest,
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        "Unsupported .version {}.{}; current version is '{}.{}'",
        version.0,
        version.1,
        newest.0,
        newest.1
    );
    Ok(())
}

pub fn read(text: &str, machine: Machine) -> Result<Image> {
    let mut ptx = Tokens { text, rest: text };
    ensure!(ptx.eat(".version"), CUDA_ERROR_INVALID_IMAGE, "the image is no PTX, cubin or fatbin");
    let version = ptx.next()?.split_once('.');
    let version = version.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    check_version(version.ok_or_else(|| ptx.error("a bad .version"))?, machine)?;
    ptx.expect(".target")?;
    ptx.target(machine)?;
    let (mut entries, mut image) = (Vec::new(), Image { is_ptx: true, ..Image::default() });
    while let Some(token) = ptx.peek() {
        ptx.next()?;
        match token {
            ".visible" | ".weak" | ".common" | ";" => {}
            ".address_size" => drop(ptx.number()?),
            ".file" => ptx.rest = ptx.rest.split_once('\n').map_or("", |(_, rest)| rest),
            ".entry" => entries.extend(ptx.entry()?),
            ".global" | ".const" => ptx.variables(&mut image.variables)?,
            ".extern" if ptx.peek() == Some(".func") => {}
            ".func" => {
                let name = ptx.function_name()?.into();
                if ptx.skip_statement()? { &mut image.exports } else { &mut image.imports }
                    .push(name);
            }
            _ if token.starts_with('.') => drop(ptx.skip_statement()?),
            _ => return Err(ptx.error(format_args!("'{token}'"))),
        }
    }
    Ok(Image { entries: Some(entries), ..image })
}

/// A variable or parameter, up to the end of its array bounds.
struct Declaration<'a> {
    name: &'a str,
    element: Element,
    /// `None` for `name[]`.
    size: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Element {
    size: usize,
    lanes: usize,
    align: usize,
    is_float: bool,
    managed: bool,
}

#[derive(Clone, Copy)]
struct Tokens<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    fn peek(&mut self) -> Option<&'a str> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => break,
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.-+".contains(c);
        let len = match self.rest.chars().next()? {
            '"' => self.rest[1..].find('"').map_or(1, |end| end + 2),
            first if in_word(first) => self.rest.find(|c| !in_word(c)).unwrap_or(self.rest.len()),
            first => first.len_utf8(),
        };
        Some(&self.rest[..len])
    }

    fn next(&mut self) -> Result<&'a str> {
        let token = self.peek().ok_or_else(|| self.error("the end of the file"))?;
        self.rest = &self.rest[token.len()..];
        Ok(token)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek() == Some(token) && self.next().is_ok()
    }

    fn expect(&mut self, wanted: &str) -> Result {
        match self.next()? {
            token if token == wanted => Ok(()),
            token => Err(self.error(format_args!("'{token}', where '{wanted}' belongs"))),
        }
    }

    fn number(&mut self) -> Result<usize> {
        let token = self.next()?;
        let number = integer(token).and_then(|number| u32::try_from(number).ok());
        Ok(number.ok_or_else(|| self.error(format_args!("'{token}'")))? as usize)
    }

    fn error(&self, near: impl std::fmt::Display) -> Error {
        let line = self.text[..self.text.len() - self.rest.len()].matches('\n').count() + 1;
        error!(CUDA_ERROR_INVALID_PTX, "line {line}; fatal   : Parsing error near {near}")
    }

    fn target(&mut self, machine: Machine) -> Result {
        let target = self.next()?;
        let name = target.strip_prefix("sm_").or(target.strip_prefix("compute_")).unwrap_or("");
        let arch = name.trim_end_matches(['a', 'f']).parse::<u32>();
        let arch = arch.map_err(|_| self.error(format_args!("the target '{target}'")))?;
        let runs = match name.chars().last() {
            Some('a') => arch == machine.arch,
            Some('f') => arch <= machine.arch && arch / 10 == machine.arch / 10,
            _ => arch <= machine.arch,
        };
        let device = machine.arch;
        ensure!(runs, CUDA_ERROR_INVALID_PTX, "PTX for {target} cannot be built for sm_{device}");
        while self.eat(",") {
            self.next()?;
        }
        Ok(())
    }

    /// Skips to a `;` or past a body, and returns whether it was a body.
    fn skip_statement(&mut self) -> Result<bool> {
        let mut depth = 0_usize;
        loop {
            match self.next()? {
                ";" if depth == 0 => return Ok(false),
                "}" if depth == 0 => return Err(self.error("'}'")),
                "}" if depth == 1 => return Ok(true),
                "}" => depth -= 1,
                "{" => depth += 1,
                _ => {}
            }
        }
    }

    /// Skips a device function's attributes and results, and gives its name.
    fn function_name(&mut self) -> Result<&'a str> {
        let mut depth = 0_usize;
        loop {
            match self.next()? {
                "(" => depth += 1,
                ")" if depth > 0 => depth -= 1,
                name if depth == 0 && !name.starts_with('.') => return Ok(name),
                _ => {}
            }
        }
    }

    /// `None` for a declaration without a body.
    fn entry(&mut self) -> Result<Option<Entry>> {
        let name = CString::new(self.next()?).expect("the text ends at its first NUL");
        let mut parameters = Vec::new();
        if self.eat("(") {
            while !self.eat(")") {
                if !parameters.is_empty() {
                    self.expect(",")?;
                }
                self.expect(".param")?;
                let element = self.element()?;
                let size = self.declaration(element)?.size.filter(|size| *size < 32_768);
                let size = size.ok_or_else(|| self.error("a parameter of a bad size"))?;
                parameters.push((size, element.align));
            }
        }
        let mut entry = Entry { parameters: Some(lay_out(parameters)), ..Entry::new(name) };
        while !matches!(self.peek(), Some("{" | ";")) {
            match self.next()? {
                ".reqnctapercluster" => entry.cluster = self.dimensions()?,
                ".explicitcluster" => entry.needs_cluster = true,
                ".maxclusterrank" => entry.max_cluster = Some(self.number()? as u32),
                ".reqntid" => entry.block = Some(self.dimensions()?),
                ".maxntid" => {
                    let threads = self.dimensions()?.into_iter().fold(1, u32::saturating_mul);
                    entry.max_threads = Some(threads.min(1024));
                }
                _ => {}
            }
        }
        Ok(self.skip_statement()?.then_some(entry))
    }

    /// One to three numbers. Those that are left out are 1.
    fn dimensions(&mut self) -> Result<[u32; 3]> {
        let mut sizes = [self.number()? as u32, 1, 1];
        for size in &mut sizes[1..] {
            *size = if self.eat(",") { self.number()? as u32 } else { 1 };
        }
        Ok(sizes)
    }

    /// The directives before a name.
    fn element(&mut self) -> Result<Element> {
        let (mut element, mut is_pointer) = (Element { lanes: 1, ..Element::default() }, false);
        while self.peek().is_some_and(|token| token.starts_with('.')) {
            for directive in self.next()?.split('.').skip(1) {
                match directive {
                    // After `.ptr`, it is the alignment of what is pointed to.
                    "align" if is_pointer => drop(self.number()?),
                    "align" => element.align = self.number()?,
                    "ptr" => is_pointer = true,
                    "attribute" => {
                        while !self.eat(")") {
                            element.managed |= self.next()? == ".managed";
                        }
                    }
                    "v2" => element.lanes = 2,
                    "v4" => element.lanes = 4,
                    "texref" | "surfref" | "samplerref" => element.size = 8,
                    _ => {
                        let bits = directive.trim_start_matches(['b', 'u', 's', 'f']).parse();
                        if let Ok(bits @ (8_usize | 16 | 32 | 64 | 128)) = bits {
                            (element.size, element.is_float) = (bits / 8, directive.contains('f'));
                        }
                    }
                }
            }
        }
        element.align = element.align.max(element.size * element.lanes);
        if element.size == 0 || element.align > 1 << 16 {
            return Err(self.error("a declaration with no type or a bad alignment"));
        }
        Ok(element)
    }

    fn declaration(&mut self, element: Element) -> Result<Declaration<'a>> {
        let (name, mut size) = (self.next()?, Some(element.size * element.lanes));
        while self.eat("[") {
            if self.eat("]") {
                size = None;
            } else {
                let count = self.number()?;
                size = size.map(|size| size.saturating_mul(count));
                self.expect("]")?;
            }
        }
        Ok(Declaration { name, element, size })
    }

    fn variables(&mut self, variables: &mut Vec<Variable>) -> Result {
        let element = self.element()?;
        loop {
            let declaration = self.declaration(element)?;
            let initial = if self.eat("=") { self.initialiser(&declaration)? } else { Vec::new() };
            let size = declaration.size.unwrap_or(initial.len());
            if size == 0 || initial.len() > size {
                return Err(self.error(format_args!("'{}', whose size is bad", declaration.name)));
            }
            let name = declaration.name.into();
            variables.push(Variable { name, size, managed: element.managed, initial });
            if !self.eat(",") {
                return self.expect(";");
            }
        }
    }

    fn initialiser(&mut self, of: &Declaration) -> Result<Vec<u8>> {
        let (mut bytes, mut depth) = (Vec::new(), 0_usize);
        loop {
            match self.next()? {
                "{" => depth += 1,
                "}" if depth > 0 => depth -= 1,
                "," if depth > 0 => {}
                token => {
                    // An address, as in a table of functions, means nothing here and is left 0.
                    let mut bits = literal(token, of.element).unwrap_or(0);
                    while !matches!(self.peek(), Some("," | "}" | ";")) {
                        self.next()?;
                        bits = 0;
                    }
                    bytes.extend(&bits.to_le_bytes()[..of.element.size]);
                }
            }
            if depth == 0 {
                return Ok(bytes);
            }
        }
    }
}

fn integer(token: &str) -> Option<i128> {
    let token = token.trim_end_matches('U');
    match token.strip_prefix("0x").or(token.strip_prefix("0X")) {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None => token.parse().ok(),
    }
}

fn literal(token: &str, element: Element) -> Option<i128> {
    match token.get(..2) {
        Some("0f" | "0F" | "0d" | "0D") => i128::from_str_radix(&token[2..], 16).ok(),
        _ if !element.is_float => integer(token),
        _ if element.size == 4 => token.parse::<f32>().ok().map(|value| value.to_bits().into()),
        _ => token.parse::<f64>().ok().map(|value| value.to_bits().into()),
    }
}
