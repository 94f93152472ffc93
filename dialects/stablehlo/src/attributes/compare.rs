//! How `compare` compares.

use runnel_core::Operation;
use runnel_tensor::{Comparison, Scalar};

/// The attributes of `compare`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compare {
    /// The direction.
    pub direction: Comparison,
    /// Whether floats are in IEEE's total order: `-NaN < -inf < -0 < +0 < inf < NaN`.
    pub total_order: bool,
}

impl Compare {
    /// The attributes of a `compare` op.
    pub fn of(op: &Operation) -> Self {
        let case = |name, enumeration| op.attribute(name)?.as_enum_case(enumeration);
        let direction = case("comparison_direction", "comparison_direction")
            .and_then(|case| Comparison::from_name(&case.to_ascii_lowercase()));
        Self {
            direction: direction.unwrap_or(Comparison::Eq),
            total_order: case("compare_type", "comparison_type") == Some("TOTALORDER"),
        }
    }

    /// Compares two elements.
    pub fn apply(self, x: Scalar, y: Scalar) -> bool {
        if self.total_order && x.ty().is_float() {
            self.direction.holds_for(Some(total_order_key(x).cmp(&total_order_key(y))))
        } else {
            self.direction.apply(x, y)
        }
    }
}

/// An integer that is ordered as a real `value` is in the total order.
pub(crate) fn total_order_key(value: Scalar) -> i128 {
    let Some(format) = value.ty().float_format() else { return value.to_int() };
    let magnitude = i128::from(value.bits() as u64 & format.magnitude_mask());
    if value.bits() as u64 & format.sign_bit() == 0 { magnitude } else { -1 - magnitude }
}
