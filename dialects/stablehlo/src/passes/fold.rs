//! Constant folding.

use runnel_core::{
    Attributes, Datum, DenseElements, Interpreter, Module, Operation, Rewriter, Value, rewrite,
};
use runnel_tensor::Tensor;

use crate::{Foreign, StableHlo};

/// The most elements that an operand or a result may have. A larger splat or iota is cheaper to
/// recompute than to load, and tells later passes more than its data would.
const LARGEST: usize = 256;

/// Replaces each small op whose operands are constants by its results.
pub fn fold_constants(module: &mut Module) {
    rewrite(module, &[fold_splat, fold_small]);
}

pub(super) fn constant_of<'a>(
    rewriter: &'a Rewriter<'_>,
    value: Value,
) -> Option<&'a DenseElements> {
    rewriter.definition(value).filter(|op| is_constant(op))?.attribute("value")?.as_dense()
}

pub(super) fn make_constant(rewriter: &mut Rewriter<'_>, value: DenseElements) -> Value {
    let ty = value.ty().clone();
    rewriter.create(StableHlo::Constant, [], Attributes::new().with("value", value), ty)
}

fn is_constant(op: &Operation) -> bool {
    op.is(StableHlo::Constant) || op.is(Foreign::Constant)
}

/// The results of `op`, if it is small and sure to end, and `known` gives its operands.
pub(super) fn evaluate_small(
    module: &Module,
    op: &Operation,
    known: impl Fn(Value) -> Option<Tensor>,
) -> Option<Vec<Tensor>> {
    let is_small =
        |&value: &Value| module.tensor_type(value).is_some_and(|ty| ty.element_count() <= LARGEST);
    let mut is_bounded = true;
    op.walk(&mut |op| {
        // A window can be far larger than its operand, and an id depends on who runs the op.
        use StableHlo::{PartitionId, ReduceWindow, ReplicaId, SelectAndScatter, While};
        is_bounded &= !matches!(
            op.kind(),
            Some(While | ReduceWindow | SelectAndScatter | ReplicaId | PartitionId)
        );
        is_bounded &= op.operands.iter().chain(&op.results).all(is_small);
    });
    if !is_bounded || op.results.is_empty() || !op.is_pure() {
        return None;
    }
    let operands: Option<Vec<_>> =
        op.operands.iter().map(|&value| known(value).map(Datum::from)).collect();
    let results = Interpreter::new(module).evaluate(op, &operands?).ok()?;
    results.iter().map(|result| result.tensor().ok().cloned()).collect()
}

fn fold_small(rewriter: &mut Rewriter<'_>, op: &Operation) -> Option<Vec<Value>> {
    if is_constant(op) {
        return None;
    }
    let known = |value| constant_of(rewriter, value).map(DenseElements::to_tensor);
    let results = evaluate_small(rewriter.module, op, known)?;
    Some(results.into_iter().map(|result| make_constant(rewriter, result.into())).collect())
}

/// Moving or converting the elements of a splat gives a splat, of any size.
fn fold_splat(rewriter: &mut Rewriter<'_>, op: &Operation) -> Option<Vec<Value>> {
    use StableHlo::{
        Broadcast, BroadcastInDim, Convert, DynamicSlice, Reshape, Reverse, Slice, Transpose,
    };
    let (Broadcast | BroadcastInDim | Convert | DynamicSlice | Reshape | Reverse | Slice
    | Transpose) = op.kind()?
    else {
        return None;
    };
    let value = constant_of(rewriter, op.operands[0])?.splat_value()?;
    let ty = rewriter.module.tensor_type(op.results[0])?.clone();
    Some(vec![make_constant(rewriter, DenseElements::splat(ty, value))])
}
