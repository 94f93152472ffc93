//! Conversions of inputs, which may round a number but never make it another.

use runnel::tensor::{ElementKind, ElementType, Scalar, TensorType};

/// `value` as a `to`, unless that would lose more than a float's rounding.
pub fn scalar(value: Scalar, to: ElementType) -> Result<Scalar, String> {
    let (from, converted) = (value.ty(), value.convert(to));
    let (before, after) = (value.to_complex(), converted.to_complex());
    let kept = match (from.integer_range(), to.integer_range()) {
        (Some(_), Some(_)) => converted.to_int() == value.to_int(),
        // As integers too, since the greatest `i64` is 2^63 as a float.
        (None, Some(_)) => after == before && converted.to_int() == before.re as i128,
        (_, None) => {
            let same_kind =
                |x: f64, y: f64| x.is_nan() == y.is_nan() && x.is_infinite() == y.is_infinite();
            // The formats of under a byte have no value for an overflow, and give their largest.
            let saturates =
                to.bits() < 8 && before.re.abs() > Scalar::from_f64(to, f64::MAX).to_f64();
            (before.im == 0.0 || to.is_complex())
                && same_kind(before.re, after.re)
                && same_kind(before.im, after.im)
                && !saturates
        }
    };
    if kept { Ok(converted) } else { Err(format!("{value} does not fit in {}", numpy_name(to))) }
}

/// Converts `source`, an array of type `from`, into `target`.
pub fn array(
    from: &TensorType,
    source: &[u8],
    to: ElementType,
    target: &mut [u8],
) -> Result<(), String> {
    let pairs = source.chunks_exact(from.element.bytes()).zip(target.chunks_exact_mut(to.bytes()));
    for (position, (source, target)) in pairs.enumerate() {
        let converted = scalar(Scalar::from_le_bytes(from.element, source), to).map_err(|why| {
            let index = from.strides().into_iter().zip(&from.shape);
            let index: Vec<_> = index.map(|(stride, size)| position / stride % size).collect();
            format!("at {index:?}, {why}")
        })?;
        target.copy_from_slice(&converted.bits().to_le_bytes()[..to.bytes()]);
    }
    Ok(())
}

/// What NumPy calls the type, or else what MLIR does.
pub fn numpy_name(element: ElementType) -> String {
    let bits = element.bits();
    match element.kind() {
        ElementKind::Bool => "bool".into(),
        ElementKind::Signed => format!("int{bits}"),
        ElementKind::Unsigned => format!("uint{bits}"),
        ElementKind::Complex => format!("complex{bits}"),
        ElementKind::Float if element == ElementType::BF16 => "bfloat16".into(),
        ElementKind::Float if bits >= 16 => format!("float{bits}"),
        ElementKind::Float => element.to_string(),
    }
}
