//! One row of a dialect's table.

use std::any::Any;
use std::ops::Range;

use crate::{
    Attribute, Datum, Diagnostic, Evaluation, Interpreter, OpError, OpView, Operation, Parser,
    Printer, Type, ensure,
};

/// Checks an op's constraints and gives the types that its results must be compatible with.
pub type InferFn = fn(OpView<'_>) -> Result<Vec<Type>, OpError>;
/// Checks an op's constraints.
pub type VerifyFn = fn(OpView<'_>) -> Result<(), OpError>;
/// Computes an op's results from its operands.
pub type EvaluateFn = fn(&mut Interpreter<'_>, &Operation, &[Datum]) -> Evaluation;
/// Reads syntax into an op.
pub type ParseFn = fn(&mut Parser<'_>, &mut Operation) -> Result<(), Diagnostic>;
/// Writes the syntax that a [`ParseFn`] reads.
pub type PrintFn = fn(&mut Printer<'_>, &Operation);

/// What an attribute must be. This also chooses its syntax in a format.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum AttributeKind {
    /// An `i64`, written `3`. Other widths are accepted.
    Integer,
    /// An `i32`, written `3`. Other widths are accepted.
    Integer32,
    /// An `array<i64>`, written `[1, 2]`. Other lists of integers or booleans are accepted.
    Integers,
    /// An `f64`, written `0.5`. Other widths are accepted.
    Float,
    /// `true` or `false`.
    Bool,
    /// A string.
    String,
    /// A string, written `@name`.
    Name,
    /// A reference to a symbol.
    Symbol,
    /// A dense tensor.
    Dense,
    /// `#dialect<enumeration CASE>`, written `CASE`: the dialect, the enumeration and its cases.
    Enum(&'static str, &'static str, &'static [&'static str]),
    /// A list of one kind of attribute, written `[a, b]`.
    ArrayOf(&'static AttributeKind),
    /// The custom attribute with this name.
    #[doc(hidden)]
    Custom(&'static str),
    /// Anything.
    Any,
}

impl AttributeKind {
    fn accepts(self, attribute: &Attribute) -> bool {
        match self {
            Self::Integer | Self::Integer32 => attribute.as_integer().is_some(),
            Self::Integers => attribute.to_integers().is_some(),
            Self::Float => attribute.as_float().is_some(),
            Self::Bool => attribute.as_bool().is_some(),
            Self::String | Self::Name => matches!(attribute, Attribute::String(_)),
            Self::Symbol => matches!(attribute, Attribute::Symbol(_)),
            Self::Dense => attribute.as_dense().is_some(),
            Self::Enum(_, name, cases) => {
                attribute.as_enum_case(name).is_some_and(|case| cases.contains(&case))
            }
            Self::ArrayOf(kind) => {
                attribute.as_array().is_some_and(|items| items.iter().all(|a| kind.accepts(a)))
            }
            Self::Custom(name) => matches!(attribute, Attribute::Custom(it) if it.name() == name),
            Self::Any => true,
        }
    }

    pub(crate) fn description(self) -> String {
        match self {
            Self::Integer | Self::Integer32 => "an integer".into(),
            Self::Integers => "a list of integers".into(),
            Self::Float => "a float".into(),
            Self::Bool => "true or false".into(),
            Self::String | Self::Name => "a string".into(),
            Self::Symbol => "a symbol".into(),
            Self::Dense => "a dense tensor".into(),
            Self::Enum(_, name, cases) => format!("a {name} ({})", cases.join(", ")),
            Self::ArrayOf(kind) => format!("a list with each item {}", kind.description()),
            Self::Custom(name) => format!("a #{name}"),
            Self::Any => "an attribute".into(),
        }
    }
}

/// An attribute that an op knows.
#[derive(Clone, Copy, Debug)]
pub struct AttributeDefinition {
    pub(crate) name: &'static str,
    pub(crate) kind: AttributeKind,
    pub(crate) required: bool,
}

/// An attribute that the op must have.
pub const fn required(name: &'static str, kind: AttributeKind) -> AttributeDefinition {
    AttributeDefinition { name, kind, required: true }
}

/// An attribute that the op may have.
pub const fn optional(name: &'static str, kind: AttributeKind) -> AttributeDefinition {
    AttributeDefinition { name, kind, required: false }
}

/// A hand-written piece of syntax, which a format calls as `<name>`.
#[derive(Clone, Copy)]
pub struct Directive {
    /// The name in the format.
    pub name: &'static str,
    /// The attributes that it writes, which `attr-dict` then leaves out.
    pub attributes: &'static [&'static str],
    /// Its parser.
    pub parse: ParseFn,
    /// Its printer.
    pub print: PrintFn,
}

#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    Generic,
    Format(&'static str),
    HandWritten(ParseFn, PrintFn),
}

/// Everything that is known about one op. Start one with [`op`].
#[derive(Clone, Copy)]
pub struct OpDefinition {
    name: &'static str,
    pub(crate) index: usize,
    pub(crate) summary: &'static str,
    operands: &'static str,
    results: Option<usize>,
    regions: &'static str,
    pub(crate) attributes: &'static [AttributeDefinition],
    pub(crate) syntax: Syntax,
    pub(crate) directives: &'static [Directive],
    pub(crate) is_pure: fn(&Operation) -> bool,
    pub(crate) terminator: bool,
    pub(crate) isolated: bool,
    pub(crate) open_regions: bool,
    pub(crate) exact: bool,
    pub(crate) infer: Option<InferFn>,
    pub(crate) verify: Option<VerifyFn>,
    pub(crate) evaluate: Option<EvaluateFn>,
    interfaces: &'static [&'static (dyn Any + Send + Sync)],
}

/// An op with no operands, one result, side effects and only the generic syntax.
pub const fn op(name: &'static str) -> OpDefinition {
    OpDefinition {
        name,
        index: 0,
        summary: "",
        operands: "",
        results: Some(1),
        regions: "",
        attributes: &[],
        syntax: Syntax::Generic,
        directives: &[],
        is_pure: |_| false,
        terminator: false,
        isolated: false,
        open_regions: false,
        exact: false,
        infer: None,
        verify: None,
        evaluate: None,
        interfaces: &[],
    }
}

impl OpDefinition {
    /// The operands' names, between spaces. A `*` after a name makes it a list; several lists
    /// have the same length.
    pub const fn operands(self, operands: &'static str) -> Self {
        Self { operands, ..self }
    }

    /// The number of results.
    pub const fn results(self, count: usize) -> Self {
        Self { results: Some(count), ..self }
    }

    /// Any number of results.
    pub const fn variadic_results(self) -> Self {
        Self { results: None, ..self }
    }

    /// The regions' names, as for [`Self::operands`].
    pub const fn regions(self, regions: &'static str) -> Self {
        Self { regions, ..self }
    }

    /// The attributes that the op knows. It may carry others.
    pub const fn attributes(self, attributes: &'static [AttributeDefinition]) -> Self {
        Self { attributes, ..self }
    }

    /// The custom syntax after the op's name, as words between spaces.
    ///
    /// | Word | Syntax |
    /// | --- | --- |
    /// | `$name` | An operand, attribute or region; operands come in their declared order |
    /// | `$operands` | Every operand, between commas |
    /// | `attr-dict` | The attributes that are not written elsewhere, in braces |
    /// | `(?` ... `?)` | Optional: some literal words, then an attribute or a list of operands |
    /// | `<signature>` | `(operand types) -> result types` |
    /// | `<same-type>` | The one type of all operands and the result, or else the signature |
    /// | `<result-types>` | The results' types |
    /// | `<inferred-types>` | Nothing: [`Self::infer`] gives the results' types |
    /// | `<operand-types>` | `:` and the operands' types, if there are operands |
    /// | `<pairwise-types>` | The same, with a result of each operand's type |
    /// | anything else | Itself |
    pub const fn format(self, format: &'static str) -> Self {
        Self { syntax: Syntax::Format(format), ..self }
    }

    /// The hand-written pieces of the format, each of which it calls as `<name>`.
    #[doc(hidden)]
    pub const fn directives(self, directives: &'static [Directive]) -> Self {
        Self { directives, ..self }
    }

    /// Wholly hand-written syntax. The parser must make the op's results.
    #[doc(hidden)]
    pub const fn syntax(self, parse: ParseFn, print: PrintFn) -> Self {
        Self { syntax: Syntax::HandWritten(parse, print), ..self }
    }

    /// The op has no effects beyond those of its regions.
    pub const fn pure(self) -> Self {
        self.pure_if(|_| true)
    }

    /// The op is pure when `is_pure` says so.
    pub const fn pure_if(self, is_pure: fn(&Operation) -> bool) -> Self {
        Self { is_pure, ..self }
    }

    /// The op ends a region, which returns its operands.
    pub const fn terminator(self) -> Self {
        let definition = self.operands("values*").results(0);
        Self { terminator: true, ..definition.format("$operands attr-dict <operand-types>") }
    }

    /// The op's regions use no value from outside.
    pub const fn isolated(self) -> Self {
        Self { isolated: true, ..self }
    }

    /// The op's regions need no terminator.
    pub(crate) const fn without_terminators(self) -> Self {
        Self { open_regions: true, ..self }
    }

    /// The op depends on the bits of its operands, so it sees their own types even in wide mode.
    #[doc(hidden)]
    pub const fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    /// The function that checks the op's operands and infers its results' types.
    pub const fn infer(self, infer: InferFn) -> Self {
        Self { infer: Some(infer), ..self }
    }

    /// The function that checks what [`Self::infer`] does not.
    pub const fn verify(self, verify: VerifyFn) -> Self {
        Self { verify: Some(verify), ..self }
    }

    /// The function that the interpreter calls.
    #[doc(hidden)]
    pub const fn evaluate(self, evaluate: EvaluateFn) -> Self {
        Self { evaluate: Some(evaluate), ..self }
    }

    /// What other crates may ask of the op, such as its lowering: one value of each type.
    pub const fn implements(self, interfaces: &'static [&'static (dyn Any + Send + Sync)]) -> Self {
        Self { interfaces, ..self }
    }

    /// The value of type `T` that was given to [`Self::implements`].
    #[doc(hidden)]
    pub fn interface<T: Any>(&self) -> Option<&'static T> {
        self.interfaces.iter().find_map(|&interface| interface.downcast_ref())
    }

    #[doc(hidden)]
    pub const fn in_table(self, index: usize, summary: &'static str) -> Self {
        Self { index, summary, ..self }
    }

    /// The full name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Whether the op ends a region.
    #[doc(hidden)]
    pub const fn is_terminator(&self) -> bool {
        self.terminator
    }

    /// Whether the op has constraints beyond the number of its operands, results and regions.
    #[doc(hidden)]
    pub const fn has_verifier(&self) -> bool {
        self.infer.is_some() || self.verify.is_some()
    }

    /// Whether the interpreter can run the op.
    #[doc(hidden)]
    pub const fn has_evaluation(&self) -> bool {
        self.evaluate.is_some() || self.terminator
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&AttributeDefinition> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// How many results the op has, unless that varies.
    #[doc(hidden)]
    pub fn result_count(&self) -> Option<usize> {
        self.results
    }

    pub(crate) fn operand_names(&self) -> Names {
        Names(self.operands)
    }

    pub(crate) fn region_names(&self) -> Names {
        Names(self.regions)
    }

    /// Checks the counts and the attributes, which every other function of the op relies on.
    pub(crate) fn check_structure(&self, op: &Operation) -> Result<(), OpError> {
        self.operand_names().check("operands", op.operands.len())?;
        self.region_names().check("regions", op.regions.len())?;
        if let Some(count) = self.results {
            ensure!(op.results.len() == count, "has {} results, not {count}", op.results.len());
        }
        for AttributeDefinition { name, kind, required } in self.attributes {
            let Some(value) = op.attribute(name) else {
                ensure!(!required, "needs the attribute '{name}'");
                continue;
            };
            ensure!(kind.accepts(value), "attribute '{name}' must be {}", kind.description());
        }
        Ok(())
    }
}

/// The names of an op's operands or regions.
#[derive(Clone, Copy)]
pub(crate) struct Names(&'static str);

impl Names {
    /// The length of each list when there are `count` items in all.
    fn list_length(self, count: usize) -> Option<usize> {
        let lists = self.0.matches('*').count();
        let spare = count.checked_sub(self.0.split_whitespace().count() - lists)?;
        spare.is_multiple_of(lists).then(|| spare / lists.max(1))
    }

    fn check(self, what: &str, count: usize) -> Result<(), OpError> {
        ensure!(
            self.list_length(count).is_some(),
            "has {count} {what}, but takes ({})",
            self.listed()
        );
        Ok(())
    }

    /// The names between commas, with `...` after each list.
    pub(crate) fn listed(self) -> String {
        self.0.replace(' ', ", ").replace('*', "...")
    }

    /// Whether `name` is a list, or `None` if it is not declared.
    pub(crate) fn is_list(self, name: &str) -> Option<bool> {
        let word = self.0.split_whitespace().find(|word| word.trim_end_matches('*') == name)?;
        Some(word.ends_with('*'))
    }

    /// Which of `count` items go by `name`.
    pub(crate) fn range(self, name: &str, count: usize) -> Option<Range<usize>> {
        let list_length = self.list_length(count)?;
        let mut start = 0;
        for word in self.0.split_whitespace() {
            let end = start + if word.ends_with('*') { list_length } else { 1 };
            if word.trim_end_matches('*') == name {
                return Some(start..end);
            }
            start = end;
        }
        None
    }
}
