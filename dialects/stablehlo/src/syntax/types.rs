//! Short ways to write an op's types.

use runnel_core::{Directive, Type};

/// No text, for an optional group that is read and never written.
pub const NOTHING: Directive =
    Directive { name: "nothing", attributes: &[], parse: |_, _| Ok(()), print: |_, _| {} };

/// The one type of all the operands.
pub const SHARED_TYPE: Directive = Directive {
    name: "shared-type",
    attributes: &[],
    parse: |parser, op| {
        let (location, ty) = (parser.location(), parser.ty()?);
        parser.check_types(&location, &op.operands, &vec![ty; op.operands.len()])
    },
    print: |printer, op| printer.types(&op.operands[..1]),
};

fn part_type(complex: &Type) -> Option<Type> {
    Some(Type::ranked(complex.element()?.real(), complex.dimensions()?))
}

/// The result's type, if the operands are its parts.
pub const COMPLEX_TYPE: Directive = Directive {
    name: "complex-type",
    attributes: &[],
    parse: |parser, op| {
        if parser.peek("(") {
            return parser.signature(op);
        }
        let (location, ty) = (parser.location(), parser.ty()?);
        let part = part_type(&ty).unwrap_or_else(|| ty.clone());
        parser.add_results(op, [ty]);
        parser.check_types(&location, &op.operands, &[part.clone(), part])
    },
    print: |printer, op| {
        let signature = printer.module().signature(op);
        let part = part_type(&signature.results[0]);
        if signature.inputs.iter().all(|ty| Some(ty) == part.as_ref()) {
            printer.types(&op.results);
        } else {
            printer.signature(op);
        }
    },
};

/// The predicate's type and the one type of everything else.
pub const SELECT_TYPE: Directive = Directive {
    name: "select-type",
    attributes: &[],
    parse: |parser, op| {
        if parser.peek("(") {
            return parser.signature(op);
        }
        let (location, predicate) = (parser.location(), parser.ty()?);
        parser.expect(",")?;
        let ty = parser.ty()?;
        parser.add_results(op, [ty.clone()]);
        parser.check_types(&location, &op.operands, &[predicate, ty.clone(), ty])
    },
    print: |printer, op| {
        let signature = printer.module().signature(op);
        if signature.inputs[1..].iter().all(|ty| *ty == signature.results[0]) {
            printer.types(&op.operands[..2]);
        } else {
            printer.signature(op);
        }
    },
};
