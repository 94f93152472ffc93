//! The reference values of functions beyond real arithmetic.

pub mod complex;
pub mod special;

use runnel_tensor::BinaryOp::{self, Add, Mul, Sub};
use runnel_tensor::{Comparison, Scalar};

/// The complex number with these parts.
pub fn join(real: Scalar, imaginary: Scalar) -> Option<Scalar> {
    let bits = real.bits() | imaginary.bits() << real.ty().bits();
    Some(Scalar::from_bits(real.ty().complex()?, bits))
}

/// [`BinaryOp::apply`], extended to complex numbers.
pub fn binary(op: BinaryOp, x: Scalar, y: Scalar) -> Option<Scalar> {
    let ty = x.ty();
    if !ty.is_complex() {
        return op.apply(x, y);
    }
    let [(a, b), (c, d)] = [x, y].map(|z| (Scalar::from_bits(ty.real(), z.bits()), z.imaginary()));
    let function = match op {
        Add | Sub => return join(op.apply(a, c)?, op.apply(b, d)?),
        Mul => {
            let real = Sub.apply(Mul.apply(a, c)?, Mul.apply(b, d)?)?;
            return join(real, Add.apply(Mul.apply(a, d)?, Mul.apply(b, c)?)?);
        }
        BinaryOp::Max => return Some(if Comparison::Gt.apply(x, y) { x } else { y }),
        BinaryOp::Min => return Some(if Comparison::Lt.apply(x, y) { x } else { y }),
        BinaryOp::Div => complex::quotient,
        BinaryOp::Rem => complex::remainder,
        BinaryOp::Pow => complex::power,
        BinaryOp::Atan2 => complex::atan2,
        _ => return None,
    };
    Some(Scalar::from_complex(ty, function(x.to_complex(), y.to_complex())))
}

/// `sum + x * y` in the type of `sum`, rounded after each step.
pub fn add_product(sum: Scalar, x: Scalar, y: Scalar) -> Scalar {
    let product = binary(Mul, x.convert(sum.ty()), y.convert(sum.ty()));
    // Both operations are defined on every type.
    product.and_then(|product| binary(Add, sum, product)).unwrap_or(sum)
}

/// The neighbour of `x` in the direction of `y`.
pub fn next_after(x: Scalar, y: Scalar) -> Option<Scalar> {
    let (ty, from, to) = (x.ty(), x.to_f64(), y.to_f64());
    let sign = u128::from(ty.float_format()?.sign_bit());
    Some(if x.is_nan() || y.is_nan() {
        Scalar::from_f64(ty, f64::NAN)
    } else if from == to {
        y
    } else if from == 0.0 {
        Scalar::from_bits(ty, y.bits() & sign | 1)
    } else if (from < to) == (from > 0.0) {
        Scalar::from_bits(ty, x.bits() + 1)
    } else if x.bits() == sign | 1 {
        Scalar::from_f64(ty, 0f64.copysign(from))
    } else {
        Scalar::from_bits(ty, x.bits() - 1)
    })
}
