//! Kernel functions of two clouds of points, as a dialect.

use runnel::ir::{AttributeKind, Attributes, Diagnostic, OpError, OpView, Operation, Pass};
use runnel::ir::{Rewriter, Type, Value, dialect, ensure, op, required, rewrite};
use runnel::tensor::{ElementType, Scalar};
use runnel::{Builder, Lowering, StableHlo};

dialect! {
    /// The ops.
    pub enum Kernels {
        /// The squared distance from each row of `x` to each row of `y`.
        Sqdist = op("kernels.sqdist").operands("x y").pure()
            .format("$operands attr-dict : <signature>")
            .infer(sqdist_type).implements(&[&Lowering(sqdist)]),
        /// The Matérn 5/2 function of each squared distance.
        Matern = op("kernels.matern").operands("squares").pure()
            .attributes(&[required("length", AttributeKind::Float)])
            .format("$squares , length = $length attr-dict : <same-type>")
            .infer(matern_type).implements(&[&Lowering(matern)]),
    }
}

fn sqdist_type(op: OpView<'_>) -> Result<Vec<Type>, OpError> {
    let [x, y] = [0, 1].map(|index| op.operand_type(index));
    match (x.dimensions().as_deref(), y.dimensions().as_deref(), x.element()) {
        (Some(&[n, d]), Some(&[m, e]), Some(element)) if d == e && y.element() == x.element() => {
            Ok(vec![Type::ranked(element, vec![n, m])])
        }
        _ => Err(format!("needs points of one kind, not {x} and {y}").into()),
    }
}

fn matern_type(op: OpView<'_>) -> Result<Vec<Type>, OpError> {
    let element = op.operand_type(0).element();
    ensure!(matches!(element, Some(ElementType::F32 | ElementType::F64)), "needs f32 or f64");
    ensure!(length(&op) > 0.0, "needs a positive length");
    Ok(op.operand_types())
}

fn length(op: &Operation) -> f64 {
    op.attribute("length").and_then(|length| length.as_float()).unwrap_or_default()
}

fn sqdist(b: &mut Builder<'_>, op: &Operation) -> Result<Vec<Value>, Diagnostic> {
    let (x, y) = (b.tensor_type(op.operands[0])?, b.tensor_type(op.operands[1])?);
    let shape = [x.shape[0], y.shape[0], x.shape[1]];
    let rows = b.broadcast(op.operands[0], &shape, &[0, 2])?;
    let columns = b.broadcast(op.operands[1], &shape, &[1, 2])?;
    let gaps = b.apply(StableHlo::Subtract, &[rows, columns])?;
    let squares = b.apply(StableHlo::Multiply, &[gaps, gaps])?;
    Ok(vec![b.reduce(StableHlo::Add, squares, Scalar::zero(x.element), &[2])?])
}

/// `(1 + r + r² / 3) exp(-r)`, where `r² = 5 squares / length²`.
fn matern(b: &mut Builder<'_>, op: &Operation) -> Result<Vec<Value>, Diagnostic> {
    use StableHlo::{Add, Divide, Exponential, Maximum, Multiply, Negate, Sqrt};
    let ty = b.tensor_type(op.operands[0])?;
    let numbers = [5.0 / length(op).powi(2), 1e-30, 1.0, 3.0];
    let [scale, tiny, one, three] =
        numbers.map(|x| b.splat(Scalar::from_f64(ty.element, x), &ty.shape));
    let square = b.apply(Multiply, &[op.operands[0], scale?])?;
    // The root of zero has no finite slope, and a point is at no distance from itself.
    let square = b.apply(Maximum, &[square, tiny?])?;
    let (r, third) = (b.apply(Sqrt, &[square])?, b.apply(Divide, &[square, three?])?);
    let (sum, negated) = (b.apply(Add, &[one?, r])?, b.apply(Negate, &[r])?);
    let (sum, decay) = (b.apply(Add, &[sum, third])?, b.apply(Exponential, &[negated])?);
    Ok(vec![b.apply(Multiply, &[sum, decay])?])
}

/// The pass that writes the transpose of `sqdist(x, y)` as `sqdist(y, x)`.
pub fn swap_clouds() -> Pass {
    fn swap(rewriter: &mut Rewriter<'_>, op: &Operation) -> Option<Vec<Value>> {
        let transposes = op.is(StableHlo::Transpose) && op.integers("permutation") == [1, 0];
        let inner = rewriter.definition(*op.operands.first().filter(|_| transposes)?)?;
        let clouds = inner.is(Kernels::Sqdist).then(|| [inner.operands[1], inner.operands[0]])?;
        let ty = rewriter.module.value_type(op.results[0]).clone();
        Some(vec![rewriter.create(Kernels::Sqdist, clouds, Attributes::new(), ty)])
    }
    Pass::new("swap-clouds", "Fold a transpose into kernels.sqdist", |module| {
        rewrite(module, &[swap]);
        Ok(())
    })
}
