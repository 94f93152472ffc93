//! Steps that work element by element.

use runnel::tensor::ElementType::{self, *};
use runnel::tensor::TensorType;

use super::bound::Bound;
use super::program::{Builder, Step, Value};

pub const STEPS: &[Step] =
    &[unary, unary, binary, binary, binary, scale, quotient, choose, mask, convert, bitcast];

const DIRECTIONS: &[&str] = &["EQ", "NE", "LT", "LE", "GT", "GE"];

/// `x op y`, for an op that is a sum, a product, or picks one of the two.
pub fn arithmetic(builder: &mut Builder, op: &str, x: &Value, y: &Value) -> Value {
    let bound = match op {
        "add" | "subtract" => x.bound.plus(y.bound, x.element()),
        "multiply" => x.bound.times(y.bound, x.element()),
        _ => x.bound.either(y.bound),
    };
    builder.apply(op, &[x, y]).bounded(bound)
}

/// `x op constant`.
pub fn with_constant(builder: &mut Builder, op: &str, x: &Value, constant: f64) -> Value {
    let constant = builder.splat(&x.ty, constant);
    arithmetic(builder, op, x, &constant)
}

/// A function of a float whose value and slope are at most these.
pub fn smooth(builder: &mut Builder, op: &str, x: &Value, magnitude: f64, slope: f64) -> Value {
    builder.apply(op, &[x]).bounded(x.bound.through(magnitude, slope, x.element()))
}

/// `1 + x²`, on which logarithms, roots and reciprocals are well conditioned.
fn at_least_one(builder: &mut Builder, x: &Value) -> Option<Value> {
    let square = arithmetic(builder, "multiply", x, x);
    Some(with_constant(builder, "add", &square, 1.0)).filter(|it| it.bound.error < 0.1)
}

fn unary(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick()?;
    let (ty, Bound { magnitude, error }) = (x.element(), x.bound);
    if !ty.is_float() {
        let ops = ["not", "negate", "popcnt", "count_leading_zeros", "abs", "sign"];
        let usable = if ty == Bool { 1 } else { 4 + 2 * usize::from(ty.is_signed()) };
        let op = builder.one_of(&ops[..usable]);
        return Some(builder.apply(op, &[&x]));
    }
    Some(match builder.between(0, 5) {
        0 => {
            let op = builder.one_of(&["negate", "abs"]);
            builder.apply(op, &[&x])
        }
        1 if x.is_exact() => {
            let ops = ["floor", "ceil", "sign", "round_nearest_even", "round_nearest_afz"];
            let op = builder.one_of(&ops);
            builder.apply(op, &[&x]).bounded(Bound::exact(magnitude + 1.0))
        }
        2 => {
            let op = builder.one_of(&["exponential", "exponential", "exponential_minus_one"]);
            let greatest = Some((magnitude + error).exp()).filter(|&it| it < 100.0)?;
            smooth(builder, op, &x, greatest, greatest)
        }
        3 => {
            let (op, y) =
                (builder.one_of(&["log", "sqrt", "rsqrt", "cbrt"]), at_least_one(builder, &x)?);
            smooth(builder, op, &y, y.bound.magnitude.sqrt(), 1.0)
        }
        _ => {
            let op = builder.one_of(&["tanh", "sine", "cosine", "logistic", "chlo.erf"]);
            smooth(builder, op, &x, 1.0, 1.2)
        }
    })
}

fn binary(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick()?;
    let y = builder.pick_like(&x.ty)?;
    let on_floats = ["add", "subtract", "multiply", "multiply", "maximum", "minimum"];
    let on_bits =
        ["and", "or", "xor", "shift_left", "shift_right_logical", "shift_right_arithmetic"];
    let op = match x.element() {
        Bool => builder.one_of(&on_bits[..3]),
        ty if ty.is_float() => builder.one_of(&on_floats),
        _ => {
            builder.one_of(&[&on_floats[..], &on_bits, &["divide", "remainder", "power"]].concat())
        }
    };
    Some(arithmetic(builder, op, &x, &y))
}

fn scale(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick().filter(|x| x.element() != Bool)?;
    let op = builder.one_of(&["multiply", "multiply", "add", "maximum"]);
    let constant = builder.one_of(&[-1.0, -0.5, 0.0, 0.125, 1.0, 3.0]);
    Some(with_constant(builder, op, &x, constant))
}

fn quotient(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick().filter(|x| x.element().is_float())?;
    let y = builder.pick_like(&x.ty)?;
    let divisor = at_least_one(builder, &y)?;
    let reciprocal = divisor.bound.through(1.0, 1.3, x.element());
    Some(builder.apply("divide", &[&x, &divisor]).bounded(x.bound.times(reciprocal, x.element())))
}

/// A comparison of exact values, or a select on one.
fn choose(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick().filter(Value::is_exact)?;
    let y = builder.pick_like(&x.ty).filter(Value::is_exact)?;
    let direction = builder.one_of(DIRECTIONS);
    let condition = builder.compare(direction, &x, &y);
    if builder.chance(0.3) {
        return Some(condition);
    }
    let (chosen, other) = (builder.pick_like(&x.ty)?, builder.pick_like(&x.ty)?);
    Some(builder.select(&condition, &chosen, &other))
}

/// A diagonal, a triangle or a band.
fn mask(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick()?;
    let dimensions = [builder.dimension(&x)?, builder.dimension(&x)?];
    let [row, column] = dimensions.map(|dimension| builder.iota(&x.shape(), dimension));
    let (offset, direction) = (builder.one_of(&[0.0, 0.0, 1.0, -2.0]), builder.one_of(DIRECTIONS));
    let row = with_constant(builder, "add", &row, offset);
    let condition = builder.compare(direction, &row, &column);
    let other =
        if builder.chance(0.7) { builder.splat(&x.ty, 0.0) } else { builder.pick_like(&x.ty)? };
    Some(builder.select(&condition, &x, &other))
}

fn convert(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick()?;
    let to = builder.one_of(&[F32, F32, F32, F64, F16, BF16, I32, I64, I8, U8, U32, U64, I4, Bool]);
    let bound = match x.element().integer_range() {
        _ if !to.is_float() => Some(Bound::exact(1.0)).filter(|_| x.is_exact())?,
        Some((least, greatest)) if x.element().bits() <= 8 => {
            Bound::exact(greatest.max(-least) as f64)
        }
        Some((_, greatest)) => Bound::exact(greatest as f64).rounded(to, 1.0),
        None if to.bits() > x.element().bits() => x.bound,
        None => x.bound.rounded(to, 1.0),
    };
    Some(builder.op("convert", &[&x], "", TensorType::new(to, x.shape())).bounded(bound))
}

fn bitcast(builder: &mut Builder) -> Option<Value> {
    let x = builder.pick().filter(|x| x.element().is_integer())?;
    let to: ElementType = builder.one_of(&[I4, I8, U16, I32, U64]);
    let (from, mut shape) = (x.element().bits(), x.shape());
    if to.bits() < from {
        shape.push((from / to.bits()) as usize);
    } else if to.bits() > from {
        shape.pop_if(|last| *last as u32 == to.bits() / from)?;
    }
    Some(builder.op("bitcast_convert", &[&x], "", TensorType::new(to, shape)))
}
