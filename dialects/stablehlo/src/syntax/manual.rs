//! The syntax of `sdy.manual_computation`.

use runnel_core::{Attribute, Diagnostic, DialectBody, Operation, Parser, Printer, Separated};

const ATTRIBUTES: [&str; 3] = ["in_shardings", "out_shardings", "manual_axes"];

/// What is between the angle brackets of a Shardy attribute.
fn body(attribute: &Attribute) -> &str {
    let Attribute::Dialect(attribute) = attribute else { return "" };
    if let DialectBody::Text(text) = &attribute.body { text } else { "" }
}

pub fn parse_manual(parser: &mut Parser<'_>, op: &mut Operation) -> Result<(), Diagnostic> {
    op.operands = parser.list("(", ")", Parser::operand)?;
    for name in ATTRIBUTES {
        parser.expect(name)?;
        parser.expect("=")?;
        let value = if name == "manual_axes" {
            let axes = parser.list("{", "}", Parser::attribute)?;
            Attribute::dialect_text("sdy", format_args!("{name}{{{}}}", Separated(&axes)))
        } else {
            let each = parser.list("[", "]", |parser| parser.attribute_body("sdy.sharding"))?;
            let each = Separated(each.iter().map(|sharding| format!("<{}>", body(sharding))));
            Attribute::dialect_text("sdy.sharding_per_value", format_args!("[{each}]"))
        };
        op.attributes.insert(name, value);
    }
    let arguments = parser.list("(", ")", Parser::argument)?;
    op.regions.push(parser.region(arguments)?);
    parser.attributes(op)?;
    parser.expect(":")?;
    parser.signature(op)
}

pub fn print_manual(printer: &mut Printer<'_>, op: &Operation) {
    let operands: Vec<_> = op.operands.iter().map(|&operand| printer.name(operand)).collect();
    printer.text(format_args!("({})", Separated(&operands)));
    for name in ATTRIBUTES {
        let text = op.attribute(name).map_or("", body);
        printer.word(format_args!("{name}={}", text.trim_start_matches(name)));
    }
    printer.text(' ');
    printer.arguments(&op.regions[0].arguments);
    printer.region(&op.regions[0]);
    printer.attributes(op, &ATTRIBUTES);
    printer.word(':');
    printer.signature(op);
}
