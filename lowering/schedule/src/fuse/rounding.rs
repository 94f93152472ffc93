//! The choices that change how a value is rounded.

use runnel_ein::{Expr, Formula, Graph, Node, Reducer};
use runnel_tensor::ElementType::{F32, F64};
use runnel_tensor::{BinaryOp, Indices, Scalar, UnaryOp};

use crate::cost::{SHORT_REDUCTION, reduced_vars};

/// A factor or a divisor that serves at least this many results is inverted or scaled once.
const LEAST_REUSE: f64 = 16.0;

/// The most nodes that writing out one reduction may add.
const MOST_WRITTEN_OUT: usize = 400;

/// Replaces each short sum, product or extreme by its terms, combined in index order.
pub fn write_out_short_reductions(formula: &Formula) -> Formula {
    formula.rewrite(|graph: &mut Graph, _, expr| {
        if let Expr::Part(whole, _) = expr
            && let Some(reduction) = graph.as_reduction(whole).cloned()
            && let (Reducer::Combine(op), None) = (reduction.reducer, reduction.window)
            && reduction.terms() <= SHORT_REDUCTION
            && reduction.terms() * graph.reachable([whole]).len() <= MOST_WRITTEN_OUT
        {
            let extents: Vec<usize> = reduction.vars.iter().map(|var| var.extent).collect();
            let mut total = None;
            for point in Indices::new(&extents) {
                let point: Vec<Node> = point.iter().map(|&at| graph.index(at as i64)).collect();
                let term = graph.substitute(&reduction.inputs, &reduction.vars, &point)[0];
                total = Some(total.map_or(term, |total| graph.binary(op, total, term)));
            }
            if let Some(total) = total {
                return total;
            }
        }
        graph.build(expr)
    })
}

/// Uses reciprocals, `exp2` and fused multiply-adds.
pub fn relax(formula: &Formula) -> Formula {
    let cheaper = formula.rewrite(|graph: &mut Graph, _, expr| {
        match expr {
            Expr::Binary(BinaryOp::Div, x, y) => multiply_by_reciprocal(graph, x, y),
            Expr::Unary(UnaryOp::Exp, x) => exp_as_exp2(graph, x),
            _ => None,
        }
        .unwrap_or_else(|| graph.build(expr))
    });
    fuse_products(&cheaper)
}

/// Whether each value of `factor` serves many of `x`, so that work on it is all but free.
fn is_shared(graph: &Graph, factor: Node, x: Node) -> bool {
    let is_data = graph.as_constant(factor).is_none() && !graph.reads_result(factor);
    is_data && graph.evaluations(x) >= LEAST_REUSE * graph.evaluations(factor)
}

fn multiply_by_reciprocal(graph: &mut Graph, x: Node, divisor: Node) -> Option<Node> {
    let ty = graph.ty(x);
    let pays = match graph.as_constant(divisor) {
        Some(constant) => {
            is_normal(constant) && is_normal(Scalar::from_f64(ty, constant.to_f64().recip()))
        }
        // Outside a reduction the quotient itself is seen, and `x / x` should be exactly one.
        None => !reduced_vars(graph, x).is_empty() && is_shared(graph, divisor, x),
    };
    (pays && matches!(ty, F32 | F64)).then(|| {
        let one = graph.float(ty, 1.0);
        let reciprocal = graph.div(one, divisor);
        graph.mul(x, reciprocal)
    })
}

/// `exp2` of a scaled argument. Scaling rounds the argument once more, so this is done only to an
/// argument that has been rounded already, whose error it then at most doubles.
fn exp_as_exp2(graph: &mut Graph, mut x: Node) -> Option<Node> {
    let ty = graph.ty(x);
    let mut scale = std::f64::consts::LOG2_E;
    let mut is_rounded = false;
    // A factor or a divisor that many arguments share, such as a length scale.
    let mut shared = None;
    loop {
        (x, scale) = match graph[x] {
            Expr::Unary(UnaryOp::Neg, inner) => (inner, -scale),
            Expr::Binary(BinaryOp::Mul, inner, factor)
                if let Some(c) = graph.as_constant(factor) =>
            {
                is_rounded = true;
                (inner, scale * c.to_f64())
            }
            Expr::Binary(op @ (BinaryOp::Mul | BinaryOp::Div), inner, other)
                if shared.is_none() && is_shared(graph, other, inner) =>
            {
                (shared, is_rounded) = (Some((op, other)), true);
                (inner, scale)
            }
            Expr::Binary(BinaryOp::Mul, other, inner)
                if shared.is_none() && is_shared(graph, other, inner) =>
            {
                (shared, is_rounded) = (Some((BinaryOp::Mul, other)), true);
                (inner, scale)
            }
            _ => break,
        };
    }
    is_rounded |= matches!(
        graph[x],
        Expr::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div, ..)
            | Expr::Unary(UnaryOp::Sqrt, _)
            | Expr::Part(..)
    );
    let scale = Scalar::from_f64(ty, scale);
    (is_rounded && matches!(ty, F32 | F64) && is_normal(scale)).then(|| {
        let scale = graph.constant(scale);
        let scale = shared.map_or(scale, |(op, other)| graph.binary(op, scale, other));
        let scaled = graph.mul(x, scale);
        graph.unary(UnaryOp::Exp2, scaled)
    })
}

fn is_normal(value: Scalar) -> bool {
    if value.ty() == F32 { (value.to_f64() as f32).is_normal() } else { value.to_f64().is_normal() }
}

/// Fuses each product that has one user into the sum that uses it.
fn fuse_products(formula: &Formula) -> Formula {
    let source = formula.graph();
    let uses = source.use_counts(&formula.roots());
    formula.rewrite(|graph: &mut Graph, original: Node, expr: Expr| {
        let (old, new) = (source[original].operands(), expr.operands());
        // A product that is computed further out than its sum costs nothing where it is.
        let factors = |graph: &Graph, side: usize, within: &[_]| match graph[new[side]] {
            Expr::Binary(BinaryOp::Mul, x, y)
                if uses[old[side].index()] == 1
                    && matches!(graph.ty(x), F32 | F64)
                    && within.iter().all(|&var| source.depends_on(old[side], var)) =>
            {
                Some([x, y])
            }
            _ => None,
        };
        match expr {
            Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), ..) => {
                let within = source.free_vars(original);
                let fused =
                    [1, 0].into_iter().find_map(|side| Some((side, factors(graph, side, within)?)));
                let Some((side, [x, mut y])) = fused else { return graph.build(expr) };
                let mut addend = new[1 - side];
                if op == BinaryOp::Sub {
                    let subtracted = if side == 1 { &mut y } else { &mut addend };
                    *subtracted = graph.unary(UnaryOp::Neg, *subtracted);
                }
                graph.fma(x, y, addend)
            }
            Expr::Reduce(mut sum) if sum.reducer == Reducer::Combine(BinaryOp::Add) => {
                if let Some(factors) = factors(graph, 0, &[]) {
                    (sum.reducer, sum.inputs) = (Reducer::Dot, factors.to_vec());
                }
                graph.build(Expr::Reduce(sum))
            }
            other => graph.build(other),
        }
    })
}
