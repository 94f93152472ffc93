//! The syntax of `reduce` and `while`.

use runnel_core::{Diagnostic, Module, Operation, Parser, Printer, Region, Separated, Type};

use crate::StableHlo::{self, Add, And, Maximum, Minimum, Multiply, Or, Xor};

/// The ops that `reduce ... applies` can name.
const COMMUTATIVE: [StableHlo; 7] = [Add, And, Maximum, Minimum, Multiply, Or, Xor];

pub fn parse_reduce(parser: &mut Parser<'_>, op: &mut Operation) -> Result<(), Diagnostic> {
    let mut initial_values = Vec::new();
    while op.operands.is_empty() || parser.eat(",") {
        parser.expect("(")?;
        op.operands.push(parser.operand()?);
        parser.expect("init")?;
        parser.expect(":")?;
        initial_values.push(parser.operand()?);
        parser.expect(")")?;
    }
    op.operands.extend(initial_values);
    let mut applied = None;
    if parser.eat("applies") {
        applied =
            COMMUTATIVE.into_iter().find(|&kind| parser.eat(runnel_core::Dialect::name(kind)));
        applied.ok_or_else(|| parser.expected("a commutative StableHLO op with two operands"))?;
    }
    ["across", "dimensions", "="].into_iter().try_for_each(|token| parser.expect(token))?;
    op.attributes.insert("dimensions", parser.integers()?);
    parser.attributes(op)?;
    parser.expect(":")?;
    parser.signature(op)?;
    let body = match applied {
        Some(kind) => applying(parser.module(), kind, op)?,
        None => parse_reducer(parser)?,
    };
    op.regions.push(body);
    Ok(())
}

fn scalar_type(module: &Module, reduce: &Operation) -> Option<Type> {
    Some(Type::tensor(module.value_type(*reduce.operands.first()?).element()?, []))
}

fn applying(module: &mut Module, kind: StableHlo, op: &Operation) -> Result<Region, Diagnostic> {
    let ty = scalar_type(module, op).ok_or_else(|| op.error("needs tensors"))?;
    let [lhs, rhs, result] = [(); 3].map(|()| module.new_value(ty.clone()));
    let ops = vec![
        Operation::new(kind, [lhs, rhs], [result], &op.location),
        Operation::new(StableHlo::Return, [result], [], &op.location),
    ];
    Ok(Region::new([lhs, rhs], ops))
}

/// The text pairs each accumulator with its input, but the region takes all the accumulators first.
fn parse_reducer(parser: &mut Parser<'_>) -> Result<Region, Diagnostic> {
    parser.expect("reducer")?;
    let (mut accumulators, mut inputs) = (Vec::new(), Vec::new());
    while parser.eat("(") {
        accumulators.push(parser.argument()?);
        parser.expect(",")?;
        inputs.push(parser.argument()?);
        parser.expect(")")?;
    }
    parser.region([accumulators, inputs].concat())
}

fn applied_op<'a>(module: &Module, reduce: &'a Operation) -> Option<&'a Operation> {
    let body = &reduce.regions[0];
    let [op, end] = body.ops.as_slice() else { return None };
    let ty = scalar_type(module, reduce)?;
    let is_short = COMMUTATIVE.contains(&op.kind()?)
        && reduce.operands.len() == 2
        && op.attributes.is_empty()
        && op.operands == body.arguments
        && end.is(StableHlo::Return)
        && end.operands == op.results
        && op.operands.iter().chain(&op.results).all(|&value| *module.value_type(value) == ty);
    is_short.then_some(op)
}

pub fn print_reduce(printer: &mut Printer<'_>, op: &Operation) {
    let (inputs, initial_values) = op.operands.split_at(op.operands.len() / 2);
    let pair = |(&input, &init)| format!("({} init: {})", printer.name(input), printer.name(init));
    let pairs: Vec<_> = inputs.iter().zip(initial_values).map(pair).collect();
    printer.text(Separated(&pairs));
    let applied = applied_op(printer.module(), op);
    if let Some(applied) = applied {
        printer.word(format_args!("applies {}", applied.name));
    }
    printer.word(format_args!("across dimensions = {:?}", op.integers("dimensions")));
    printer.attributes(op, &["dimensions"]);
    printer.word(':');
    printer.signature(op);
    if applied.is_none() {
        let body = &op.regions[0];
        let (accumulators, inputs) = body.arguments.split_at(body.arguments.len() / 2);
        printer.text("\nreducer");
        for (&accumulator, &input) in accumulators.iter().zip(inputs) {
            printer.arguments(&[accumulator, input]);
            printer.text(' ');
        }
        printer.region(body);
    }
}

pub fn parse_while(parser: &mut Parser<'_>, op: &mut Operation) -> Result<(), Diagnostic> {
    let arguments: Vec<_>;
    (arguments, op.operands) = parser.list("(", ")", Parser::bound_argument)?.into_iter().unzip();
    let types = parser.operand_types(op)?;
    parser.add_results(op, types);
    parser.keyword_attributes(op)?;
    for keyword in ["cond", "do"] {
        parser.expect(keyword)?;
        op.regions.push(parser.region(arguments.clone())?);
    }
    Ok(())
}

pub fn print_while(printer: &mut Printer<'_>, op: &Operation) {
    let (module, cond, body) = (printer.module(), &op.regions[0], &op.regions[1]);
    // The short form gives everything the operands' types.
    let types = module.value_types(&op.operands);
    if [&cond.arguments, &body.arguments, &op.results]
        .iter()
        .any(|it| module.value_types(it) != types)
    {
        return printer.generic_instead(op);
    }
    let mut bindings = Vec::new();
    for ((&first, &second), &operand) in
        cond.arguments.iter().zip(&body.arguments).zip(&op.operands)
    {
        printer.share_name(second, first);
        bindings.push(format!("{} = {}", printer.name(first), printer.name(operand)));
    }
    printer.text(format_args!("({})", Separated(&bindings)));
    if !op.operands.is_empty() {
        printer.word(':');
        printer.types(&op.operands);
    }
    printer.keyword_attributes(op, &[]);
    printer.text("\ncond");
    printer.region(cond);
    printer.word("do");
    printer.region(body);
}
