//! Parses and prints an op from its declared format. See [`OpDefinition::format`].

use std::iter::Peekable;
use std::str::SplitWhitespace;

use runnel_tensor::{ElementType, Scalar};

use crate::ir::spelling::Literal;
use crate::{
    Attribute, AttributeKind, Diagnostic, Directive, OpDefinition, OpView, Operation, Parser,
    Printer, Separated, Type,
};

type Words = Peekable<SplitWhitespace<'static>>;

fn is_literal(word: &str) -> bool {
    !word.starts_with('$') && !is_directive(word) && !matches!(word, "attr-dict" | "(?" | "?)")
}

fn is_directive(word: &str) -> bool {
    word.len() > 2 && word.starts_with('<') && word.ends_with('>')
}

fn directive(definition: &OpDefinition, word: &str) -> Option<&'static Directive> {
    let name = word.strip_prefix('<')?.strip_suffix('>')?;
    definition.directives.iter().find(|directive| directive.name == name)
}

fn skip_group(words: &mut Words) {
    words.find(|&word| word == "?)");
}

pub(crate) fn parse(
    parser: &mut Parser<'_>,
    definition: &OpDefinition,
    format: &'static str,
    op: &mut Operation,
) -> Result<(), Diagnostic> {
    let mut words = format.split_whitespace().peekable();
    while let Some(word) = words.next() {
        match word {
            "(?" => {
                let literals: Vec<_> =
                    std::iter::from_fn(|| words.next_if(|word| is_literal(word))).collect();
                if !parser.eat_all(&literals) {
                    skip_group(&mut words);
                }
            }
            "?)" => {}
            "attr-dict" => parser.attributes(op)?,
            "$operands" => op.operands = parser.operands()?,
            "<signature>" => parser.signature(op)?,
            "<same-type>" if parser.peek("(") => parser.signature(op)?,
            "<same-type>" => {
                let (location, ty) = (parser.location(), parser.ty()?);
                parser.check_types(
                    &location,
                    &op.operands,
                    &vec![ty.clone(); op.operands.len()],
                )?;
                parser.add_results(op, [ty]);
            }
            "<result-types>" => {
                let types = parser.types()?;
                parser.add_results(op, types);
            }
            "<inferred-types>" => {
                let inferred =
                    definition.infer.map(|infer| infer(OpView::new(parser.module(), op)));
                let types = inferred.transpose().map_err(|error| error.at(op))?;
                parser.add_results(op, types.unwrap_or_default());
            }
            "<operand-types>" => drop(parser.operand_types(op)?),
            "<pairwise-types>" => {
                let types = parser.operand_types(op)?;
                parser.add_results(op, types);
            }
            _ => match (word.strip_prefix('$'), directive(definition, word)) {
                (Some(name), _) => parse_variable(parser, definition, name, op)?,
                (None, Some(directive)) => (directive.parse)(parser, op)?,
                (None, None) => parser.expect(word)?,
            },
        }
    }
    Ok(())
}

fn parse_variable(
    parser: &mut Parser<'_>,
    definition: &OpDefinition,
    name: &str,
    op: &mut Operation,
) -> Result<(), Diagnostic> {
    if let Some(attribute) = definition.attribute(name) {
        op.attributes.insert(name, parser.short_attribute(attribute.kind)?);
        return Ok(());
    }
    match (definition.operand_names().is_list(name), definition.region_names().is_list(name)) {
        (Some(true), _) => op.operands.extend(parser.operands()?),
        (Some(false), _) => op.operands.push(parser.operand()?),
        (None, Some(is_list)) => loop {
            op.regions.push(parser.region(Vec::new())?);
            if !(is_list && parser.eat(",")) {
                break;
            }
        },
        (None, None) => return Err(op.error(format!("has a format with an unknown ${name}"))),
    }
    Ok(())
}

impl Parser<'_> {
    /// Reads an attribute in the syntax that a format gives to its kind.
    fn short_attribute(&mut self, kind: AttributeKind) -> Result<Attribute, Diagnostic> {
        Ok(match kind {
            AttributeKind::Integer => self.integer()?.into(),
            AttributeKind::Integer32 => self.scalar(ElementType::I32)?.into(),
            AttributeKind::Integers if self.peek("[") => self.integers()?.into(),
            AttributeKind::Float => self.scalar(ElementType::F64)?.into(),
            AttributeKind::Name => self.symbol()?.into(),
            AttributeKind::Enum(dialect, name, cases) if !self.peek("#") => {
                let case = cases.iter().find(|case| self.eat(case));
                let case = case.ok_or_else(|| self.expected(&kind.description()))?;
                Attribute::enum_case(dialect, name, case)
            }
            AttributeKind::ArrayOf(&item) => {
                Attribute::Array(self.list("[", "]", |parser| parser.short_attribute(item))?)
            }
            _ => self.attribute()?,
        })
    }

    /// Reads `: types` for the operands of `op`, if it has any.
    pub fn operand_types(&mut self, op: &Operation) -> Result<Vec<Type>, Diagnostic> {
        if op.operands.is_empty() {
            return Ok(Vec::new());
        }
        self.expect(":")?;
        let (location, types) = (self.location(), self.types()?);
        self.check_types(&location, &op.operands, &types)?;
        Ok(types)
    }
}

pub(crate) fn print(
    printer: &mut Printer<'_>,
    definition: &OpDefinition,
    format: &'static str,
    op: &Operation,
) {
    let mut words = format.split_whitespace().peekable();
    let mut previous = "";
    while let Some(word) = words.next() {
        match word {
            "(?" if is_present(definition, words.clone(), op) => {}
            "(?" => skip_group(&mut words),
            "?)" | "<inferred-types>" => {}
            "attr-dict" => printer.attributes(op, &written_attributes(definition, format)),
            "$operands" => printer.operands(&op.operands),
            "<signature>" => printer.signature(op),
            "<same-type>" => {
                let module = printer.module();
                let mut types = op.operands.iter().map(|&value| module.value_type(value));
                match op.results[..] {
                    [result] if types.all(|ty| ty == module.value_type(result)) => {
                        printer.types(&op.results);
                    }
                    _ => printer.signature(op),
                }
            }
            "<result-types>" => printer.types(&op.results),
            "<operand-types>" | "<pairwise-types>" if op.operands.is_empty() => {}
            "<operand-types>" | "<pairwise-types>" => {
                printer.word(':');
                printer.types(&op.operands);
            }
            "," | ")" | "]" | ">" => printer.text(word),
            "(" | "[" if !matches!(previous, "=" | ":" | "," | "->") => printer.text(word),
            _ => match (word.strip_prefix('$'), directive(definition, word)) {
                (Some(name), _) => print_variable(printer, definition, name, op),
                (None, Some(directive)) => (directive.print)(printer, op),
                (None, None) => printer.word(word),
            },
        }
        previous = word;
    }
}

/// Whether the op has what the optional group at `words` would write.
fn is_present(definition: &OpDefinition, mut words: Words, op: &Operation) -> bool {
    let anchor = words.find(|word| !is_literal(word)).unwrap_or_default();
    if let Some(directive) = directive(definition, anchor) {
        return directive.attributes.iter().any(|name| op.attribute(name).is_some());
    }
    let name = anchor.trim_start_matches('$');
    match definition.operand_names().range(name, op.operands.len()) {
        Some(range) => !range.is_empty(),
        None if name == "operands" => !op.operands.is_empty(),
        None if name == "<result-types>" => !op.results.is_empty(),
        None => op.attribute(name).is_some(),
    }
}

fn written_attributes(definition: &OpDefinition, format: &'static str) -> Vec<&'static str> {
    let variables = format.split_whitespace().filter_map(|word| word.strip_prefix('$'));
    let by_hand = definition.directives.iter().flat_map(|directive| directive.attributes);
    variables.filter(|name| definition.attribute(name).is_some()).chain(by_hand.copied()).collect()
}

fn print_variable(
    printer: &mut Printer<'_>,
    definition: &OpDefinition,
    name: &str,
    op: &Operation,
) {
    if let Some((declared, value)) = definition.attribute(name).zip(op.attribute(name)) {
        printer.word(short_form(declared.kind, value));
    } else if let Some(range) = definition.operand_names().range(name, op.operands.len()) {
        printer.operands(&op.operands[range]);
    } else if let Some(range) = definition.region_names().range(name, op.regions.len()) {
        for (index, region) in op.regions[range].iter().enumerate() {
            printer.text(if index == 0 { "" } else { "," });
            printer.region(region);
        }
    }
}

fn short_form(kind: AttributeKind, value: &Attribute) -> String {
    let text = match kind {
        AttributeKind::Integer | AttributeKind::Integer32 => {
            value.as_integer().map(|value| value.to_string())
        }
        AttributeKind::Integers => value.to_integers().map(|all| format!("[{}]", Separated(&all))),
        AttributeKind::Float => {
            value.as_float().map(|x| Literal(Scalar::from_f64(ElementType::F64, x)).to_string())
        }
        AttributeKind::Name => value.as_str().map(|name| Attribute::symbol(name).to_string()),
        AttributeKind::Enum(_, name, _) => value.as_enum_case(name).map(str::to_owned),
        AttributeKind::ArrayOf(&kind) => value.as_array().map(|items| {
            format!("[{}]", Separated(items.iter().map(|item| short_form(kind, item))))
        }),
        _ => None,
    };
    text.unwrap_or_else(|| value.to_string())
}
