//! Turns the values that a loop carries but never changes into captures.

use runnel_core::{Operation, Region, ValueMap};
use runnel_ein::Ein;

use super::retain_carried;

/// Inner loops go first, since an outer loop may pass a value through one.
pub(super) fn capture_unchanged(region: &mut Region, renamed: &mut ValueMap) {
    for op in &mut region.ops {
        renamed.apply(&mut op.operands);
        op.regions.iter_mut().for_each(|nested| capture_unchanged(nested, renamed));
        if op.is(Ein::While) {
            capture_in_loop(op, renamed);
        }
    }
}

fn capture_in_loop(op: &mut Operation, renamed: &mut ValueMap) {
    let body = &op.regions[1];
    let changes =
        |slot: usize| ![body.arguments[slot], op.operands[slot]].contains(&body.returned()[slot]);
    let changing: Vec<bool> = (0..op.operands.len()).map(changes).collect();
    let mut captures = ValueMap::new();
    for (slot, &initial) in op.operands.iter().enumerate().filter(|(slot, _)| !changing[*slot]) {
        renamed.insert(op.results[slot], initial);
        op.regions.iter().for_each(|region| captures.insert(region.arguments[slot], initial));
    }
    op.regions.iter_mut().for_each(|region| region.replace_uses(&captures));
    retain_carried(op, &changing);
}
