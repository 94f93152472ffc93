//! Finds the 16-bit values that need not be rounded.

use runnel_core::{Module, Operation, Region, Value};
use runnel_ein::FloatMode;
use rustc_hash::FxHashMap;

use super::elementwise::is_smooth;
use crate::forms::working_type;

/// The results of arithmetic that only one op uses, which is arithmetic too.
///
/// With two users, one might see the rounded value and the other not, and `exp(s - max(s))` could
/// overflow.
pub(super) fn unrounded(module: &Module, body: &Region, mode: FloatMode) -> Vec<Value> {
    let is_narrow = |value: &Value| {
        module.tensor_type(*value).is_some_and(|ty| working_type(ty.element, mode) != ty.element)
    };
    let mut only_user: FxHashMap<Value, Option<&Operation>> = FxHashMap::default();
    let mut candidates = Vec::new();
    body.walk(&mut |op| {
        for &operand in op.operands.iter().filter(|operand| is_narrow(operand)) {
            let user = only_user.entry(operand).or_insert(Some(op));
            *user = user.filter(|&user| std::ptr::eq(user, op));
        }
        if is_smooth(op) {
            candidates.extend(op.results.iter().copied().filter(is_narrow));
        }
    });
    candidates.retain(|value| only_user.get(value).copied().flatten().is_some_and(is_smooth));
    candidates
}
