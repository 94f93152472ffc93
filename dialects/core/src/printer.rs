//! Writes a module as MLIR text.

use std::fmt::{self, Display, Write};

use rustc_hash::FxHashMap;

use crate::definition::Syntax;
use crate::ir::spelling::Quoted;
use crate::{Attributes, Builtin, Module, Operation, Region, Value, format};

/// How to print a module.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct PrintOptions {
    /// Use the generic syntax for every op.
    pub generic: bool,
    /// Write each op's `loc(...)`.
    pub locations: bool,
}

/// Displays a list with commas between its items.
#[derive(Clone, Copy)]
pub struct Separated<I>(pub I);

impl<I: IntoIterator<Item: Display> + Clone> Display for Separated<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.clone().into_iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}

impl Module {
    /// The module's text, which parses back to the same module.
    pub fn print(&self, options: PrintOptions) -> String {
        let mut printer = Printer {
            module: self,
            options,
            output: String::new(),
            indentation: 0,
            names: FxHashMap::default(),
            counts: Counts::default(),
        };
        let op = Operation::new(Builtin::Module, [], [], &self.location);
        let op = Operation { attributes: self.attributes.clone(), ..op };
        printer.op(&op.with_region(self.body.clone()));
        printer.output + "\n"
    }
}

/// How many names of each sort the current function has used.
#[derive(Default)]
struct Counts {
    arguments: usize,
    results: usize,
}

/// What an op's hand-written syntax is printed with.
pub struct Printer<'a> {
    module: &'a Module,
    options: PrintOptions,
    output: String,
    indentation: usize,
    names: FxHashMap<Value, String>,
    counts: Counts,
}

impl<'a> Printer<'a> {
    /// The module that is being printed.
    pub fn module(&self) -> &'a Module {
        self.module
    }

    /// Writes `text` with no space before it. Any later lines of it are indented.
    pub fn text(&mut self, text: impl Display) {
        let start = self.output.len();
        // Writing to a string cannot fail.
        let _ = write!(self.output, "{text}");
        if self.output[start..].contains('\n') {
            let written = self.output.split_off(start);
            self.output += &written.replace('\n', &format!("\n{}", "  ".repeat(self.indentation)));
        }
    }

    /// Writes `text`, after a space unless it follows one or an opening bracket.
    pub fn word(&mut self, text: impl Display) {
        if !self.output.ends_with([' ', '\n', '(', '[', '<']) {
            self.output.push(' ');
        }
        self.text(text);
    }

    /// Starts a new line at the op's indentation.
    pub fn newline(&mut self) {
        self.text('\n');
    }

    /// The name of a value that has been defined.
    pub fn name(&self, value: Value) -> String {
        self.names.get(&value).map_or("%<undefined>", String::as_str).to_owned()
    }

    /// The name of a region's argument, which it gets on the first call.
    pub(crate) fn argument_name(&mut self, value: Value) -> String {
        let name = self.names.entry(value).or_insert_with(|| {
            self.counts.arguments += 1;
            format!("%arg{}", self.counts.arguments - 1)
        });
        name.clone()
    }

    /// Gives the argument `value` the name of `other`, which is an argument of a sibling region.
    pub fn share_name(&mut self, value: Value, other: Value) {
        let name = self.argument_name(other);
        self.names.insert(value, name);
    }

    /// Writes the values' names between commas.
    pub fn operands(&mut self, values: &[Value]) {
        if !values.is_empty() {
            let names: Vec<_> = values.iter().map(|&value| self.name(value)).collect();
            self.word(Separated(&names));
        }
    }

    /// Writes the values' types between commas.
    pub fn types(&mut self, values: &[Value]) {
        let module = self.module;
        self.word(Separated(values.iter().map(|&value| module.value_type(value))));
    }

    /// Writes `(operand types) -> result types`.
    pub fn signature(&mut self, op: &Operation) {
        self.word(self.module.signature(op));
    }

    /// Writes `(%name: type, ...)`, with no space before it.
    pub fn arguments(&mut self, values: &[Value]) {
        let module = self.module;
        let typed = |&value| format!("{}: {}", self.argument_name(value), module.value_type(value));
        let arguments: Vec<_> = values.iter().map(typed).collect();
        self.text(format_args!("({})", Separated(&arguments)));
    }

    /// Writes `{name = value, ...}` for the attributes not in `written`, if there are any.
    pub fn attributes(&mut self, op: &Operation, written: &[&str]) {
        self.dictionary("", op, |name| !written.contains(&name), "");
    }

    /// [`Self::attributes`] after the word `attributes`.
    pub fn keyword_attributes(&mut self, op: &Operation, written: &[&str]) {
        self.dictionary("attributes ", op, |name| !written.contains(&name), "");
    }

    fn dictionary(&mut self, open: &str, op: &Operation, keep: impl Fn(&str) -> bool, close: &str) {
        let kept = op.attributes.iter().filter(|(name, _)| keep(name));
        let kept: Attributes = kept.map(|(name, value)| (name, value.clone())).collect();
        if !kept.is_empty() {
            self.word(format_args!("{open}{kept}{close}"));
        }
    }

    /// Writes a region in braces. Arguments that have no names yet get a block label.
    pub fn region(&mut self, region: &Region) {
        self.word('{');
        if region.arguments.iter().any(|argument| !self.names.contains_key(argument)) {
            self.text("\n^bb0");
            self.arguments(&region.arguments);
            self.text(':');
        }
        self.indentation += 1;
        for op in &region.ops {
            self.newline();
            self.op(op);
        }
        self.indentation -= 1;
        self.text("\n}");
    }

    fn op(&mut self, op: &Operation) {
        self.results(&op.results);
        let isolated = op.definition().is_some_and(|definition| definition.isolated);
        let outer_counts = isolated.then(|| std::mem::take(&mut self.counts));
        // Custom syntax relies on the op's structure, and a broken op must be printable too.
        let custom =
            op.definition().filter(|row| !self.options.generic && row.check_structure(op).is_ok());
        match custom.map(|definition| (definition, definition.syntax)) {
            Some((definition, Syntax::Format(text))) => {
                self.text(short_name(op));
                format::print(self, definition, text, op);
            }
            Some((_, Syntax::HandWritten(_, print))) => {
                self.text(short_name(op));
                print(self, op);
            }
            Some((_, Syntax::Generic)) | None => self.generic(op),
        }
        if let Some(counts) = outer_counts {
            self.counts = counts;
        }
        if self.options.locations {
            self.location(op);
        }
    }

    fn results(&mut self, results: &[Value]) {
        let name = format!("%{}", self.counts.results);
        match results {
            [] => return,
            [result] => {
                self.text(format_args!("{name} = "));
                self.names.insert(*result, name);
            }
            _ => {
                self.text(format_args!("{name}:{} = ", results.len()));
                let names = results.iter().enumerate().map(|(i, &v)| (v, format!("{name}#{i}")));
                self.names.extend(names);
            }
        }
        self.counts.results += 1;
    }

    /// Takes back the op's name, which must be the last thing written, and uses generic syntax.
    pub fn generic_instead(&mut self, op: &Operation) {
        self.output.truncate(self.output.len() - short_name(op).len());
        self.generic(op);
    }

    fn generic(&mut self, op: &Operation) {
        let is_property = |name: &str| op.definition().is_some_and(|d| d.attribute(name).is_some());
        self.text(format_args!("{}(", Quoted(op.name.as_str().as_bytes())));
        self.operands(&op.operands);
        self.text(')');
        self.dictionary("<", op, is_property, ">");
        for (index, region) in op.regions.iter().enumerate() {
            self.text(if index == 0 { " (" } else { "," });
            self.region(region);
        }
        if !op.regions.is_empty() {
            self.text(')');
        }
        self.dictionary("", op, |name| !is_property(name), "");
        self.word(':');
        self.signature(op);
    }

    fn location(&mut self, op: &Operation) {
        let origin = op.location.origin().cloned().unwrap_or_default();
        let place = match origin.position.or_else(|| op.location.position()) {
            Some(at) => format!("{}:{}:{}", Quoted(at.file.as_bytes()), at.line, at.column),
            None => "unknown".to_owned(),
        };
        match origin.name {
            Some(name) => self.word(format_args!("loc({}({place}))", Quoted(name.as_bytes()))),
            None => self.word(format_args!("loc({place})")),
        }
    }
}

fn short_name(op: &Operation) -> &str {
    if op.is(Builtin::Module) { "module" } else { op.name.as_str() }
}
