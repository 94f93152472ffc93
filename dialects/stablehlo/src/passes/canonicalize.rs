//! Local simplifications that change no bit of any result.

use runnel_core::{Attribute, Attributes, Module, Operation, Rewriter, Value, rewrite};

use super::fold::{constant_of, make_constant};
use crate::ops::control::chosen_branch;
use crate::ops::dynamic::{dimension_size, static_form};
use crate::{Foreign, StableHlo};

/// Removes ops that do nothing, merges chains of rearrangements, and resolves choices and shapes
/// that are constant. It never makes a constant with more than one element's data.
pub fn canonicalize(module: &mut Module) {
    rewrite(
        module,
        &[
            foreign_constant,
            identity,
            integer_identity,
            chain,
            tuple_element,
            constant_choice,
            constant_shape,
        ],
    );
}

type Replacement = Option<Vec<Value>>;

/// `values`, if they have the types of the results of `op`.
fn in_place_of(rewriter: &Rewriter<'_>, op: &Operation, values: Vec<Value>) -> Replacement {
    (rewriter.module.value_types(&values) == rewriter.module.value_types(&op.results))
        .then_some(values)
}

fn foreign_constant(rewriter: &mut Rewriter<'_>, op: &Operation) -> Replacement {
    let value = op.attribute("value").filter(|_| op.is(Foreign::Constant))?.as_dense()?;
    Some(vec![make_constant(rewriter, value.clone())])
}

fn identity(rewriter: &mut Rewriter<'_>, op: &Operation) -> Replacement {
    let operand = *op.operands.first()?;
    let shape = &rewriter.module.tensor_type(operand)?.shape;
    let is_zero = |name| op.integers(name).iter().all(|&amount| amount == 0);
    let does_nothing = match op.kind() {
        Some(
            StableHlo::Broadcast
            | StableHlo::Convert
            | StableHlo::DynamicSlice
            | StableHlo::Real
            | StableHlo::Reshape
            | StableHlo::Slice,
        ) => true,
        Some(StableHlo::BroadcastInDim) => op.integers("broadcast_dimensions").is_sorted(),
        Some(StableHlo::Transpose) => op.integers("permutation").is_sorted(),
        Some(StableHlo::Reverse) => op.sizes("dimensions").iter().all(|&d| shape[d] <= 1),
        Some(StableHlo::Pad) => is_zero("edge_padding_low") && is_zero("interior_padding"),
        Some(StableHlo::Concatenate) => op.operands.len() == 1,
        _ => op.is(Foreign::Cast),
    };
    in_place_of(rewriter, op, vec![operand]).filter(|_| does_nothing)
}

/// `x + 0` and the like. Floats are left alone: `-0.0 + 0.0` is not `-0.0`.
fn integer_identity(rewriter: &mut Rewriter<'_>, op: &Operation) -> Replacement {
    let (neutral, sides): (_, &[usize]) = match op.kind()? {
        StableHlo::Add | StableHlo::Or | StableHlo::Xor => (0, &[0, 1]),
        StableHlo::Multiply => (1, &[0, 1]),
        StableHlo::Subtract => (0, &[1]),
        StableHlo::Divide => (1, &[1]),
        _ => return None,
    };
    let side = sides.iter().find(|&&side| {
        let value = constant_of(rewriter, op.operands[side]).and_then(|it| it.splat_value());
        value.is_some_and(|value| value.ty().integer_range().is_some() && value.to_int() == neutral)
    })?;
    in_place_of(rewriter, op, vec![op.operands[1 - side]])
}

/// Two reshapes, transposes or broadcasts in a row are one.
fn chain(rewriter: &mut Rewriter<'_>, op: &Operation) -> Replacement {
    let kind: StableHlo = op.kind()?;
    let inner = rewriter.definition(*op.operands.first()?).filter(|inner| inner.is(kind))?;
    let composed = |name, first: &Operation, then: &Operation| {
        let then = then.sizes(name);
        Attributes::new().with(name, first.sizes(name).iter().map(|&d| then[d]).collect::<Vec<_>>())
    };
    let attributes = match kind {
        StableHlo::Reshape => Attributes::new(),
        StableHlo::Transpose => composed("permutation", op, inner),
        StableHlo::BroadcastInDim => composed("broadcast_dimensions", inner, op),
        _ => return None,
    };
    let (operand, ty) = (inner.operands[0], rewriter.module.tensor_type(op.results[0])?.clone());
    Some(vec![rewriter.create(kind, [operand], attributes, ty)])
}

fn tuple_element(rewriter: &mut Rewriter<'_>, op: &Operation) -> Replacement {
    let index = op.integer("index").filter(|_| op.is(StableHlo::GetTupleElement))?;
    let tuple = rewriter.definition(op.operands[0]).filter(|it| it.is(StableHlo::Tuple))?;
    in_place_of(rewriter, op, vec![tuple.operands[index as usize]])
}

fn constant_choice(rewriter: &mut Rewriter<'_>, op: &Operation) -> Replacement {
    let selector = constant_of(rewriter, *op.operands.first()?)?.splat_value()?;
    let values = match op.kind()? {
        StableHlo::Select => vec![op.operands[if selector.to_bool() { 1 } else { 2 }]],
        StableHlo::Case | StableHlo::If => {
            let branch = chosen_branch(op, selector);
            branch.without_terminator().iter().for_each(|op| rewriter.insert(op.clone()));
            branch.returned().to_vec()
        }
        _ => return None,
    };
    in_place_of(rewriter, op, values)
}

fn constant_shape(rewriter: &mut Rewriter<'_>, op: &Operation) -> Replacement {
    if op.is(StableHlo::GetDimensionSize) {
        let size = dimension_size(op, rewriter.module.value_type(op.operands[0]))?;
        return Some(vec![make_constant(rewriter, size.into())]);
    }
    let known = |index: usize| {
        Attribute::from(constant_of(rewriter, op.operands[index])?.clone()).to_integers()
    };
    let form = static_form(rewriter.module, op, known)?;
    let ty = form.result_type(rewriter.module).ok()?;
    let value = rewriter.create(form.op.name, form.op.operands, form.op.attributes, ty);
    in_place_of(rewriter, op, vec![value])
}
