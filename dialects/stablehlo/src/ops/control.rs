//! Branches, loops, tuples and composites.

use runnel_core::{Datum, Evaluation, Interpreter, OpView, Operation, Region, Type, ensure};
use runnel_tensor::{ElementType, Scalar};

use crate::StableHlo;
use crate::types::{Inferred, region_signature, scalar};

pub fn branch_type(op: OpView<'_>) -> Inferred {
    let selector = scalar(if op.is(StableHlo::If) { ElementType::Bool } else { ElementType::I32 });
    ensure!(*op.operand_type(0) == selector, "needs a {selector} to choose its branch");
    ensure!(!op.regions.is_empty(), "needs at least one branch (C1)");
    let name =
        if op.is(StableHlo::If) { "both branches (C1, C2)" } else { "every branch (C2, C3)" };
    let mut results = op.returned_types(0);
    for branch in 0..op.regions.len() {
        region_signature(op, branch, (&[], &results), name)?;
        for (result, returned) in results.iter_mut().zip(op.returned_types(branch)) {
            if let (Some(element), Some(these), Some(those)) =
                (result.element(), result.dimensions(), returned.dimensions())
            {
                *result = Type::ranked(
                    element,
                    these.into_iter().zip(those).map(|(a, b)| b.and(a)).collect(),
                );
            }
        }
    }
    Ok(results)
}

/// The region of `if` or `case` that `selector` chooses.
pub fn chosen_branch(op: &Operation, selector: Scalar) -> &Region {
    let index = if op.is(StableHlo::If) { 1 - selector.to_int() } else { selector.to_int() };
    let last = op.regions.len() - 1;
    &op.regions[usize::try_from(index).map_or(last, |index| index.min(last))]
}

pub fn branch(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    interpreter.run_region(chosen_branch(op, x[0].tensor()?.get(0)), Vec::new())
}

pub fn while_type(op: OpView<'_>) -> Inferred {
    let state = op.operand_types();
    region_signature(op, 0, (&state, &[scalar(ElementType::Bool)]), "its condition (C1)")?;
    region_signature(op, 1, (&state, &state), "its body (C2)")?;
    Ok(state)
}

pub fn while_loop(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let mut state = x.to_vec();
    while interpreter.run_region(&op.regions[0], state.clone())?[0].tensor()?.get(0).to_bool() {
        state = interpreter.run_region(&op.regions[1], state)?;
    }
    Ok(state)
}

pub fn tuple_type(op: OpView<'_>) -> Inferred {
    Ok(vec![Type::Tuple(op.operand_types())])
}

pub fn tuple(_: &mut Interpreter<'_>, _: &Operation, x: &[Datum]) -> Evaluation {
    Ok(vec![Datum::Tuple(x.to_vec())])
}

fn chosen_item<T: Clone>(op: &Operation, items: &[T]) -> Option<Vec<T>> {
    Some(vec![items.get(op.integer("index")? as usize)?.clone()])
}

pub fn element_type(op: OpView<'_>) -> Inferred {
    let tuple @ Type::Tuple(types) = op.operand_type(0) else { return Err("needs a tuple".into()) };
    chosen_item(op.op, types).ok_or_else(|| format!("has an index outside {tuple} (C1)").into())
}

pub fn element(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let items = if let Datum::Tuple(items) = &x[0] { items.as_slice() } else { &[] };
    chosen_item(op, items).ok_or_else(|| "needs a tuple that has its index".into())
}

pub fn composite_type(op: OpView<'_>) -> Inferred {
    let name = op.string("name").unwrap_or_default();
    let is_word = |part: &str| {
        !part.is_empty()
            && part.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '$'))
    };
    let is_namespaced = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.contains('.')
        && name.split('.').all(is_word);
    ensure!(is_namespaced, "needs a name such as \"dialect.op\", not {name:?} (C1)");
    op.call_results(op.string("decomposition").unwrap_or_default())
}

pub fn composite(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    Ok(interpreter.call(op.string("decomposition").unwrap_or_default(), x.to_vec())?)
}
