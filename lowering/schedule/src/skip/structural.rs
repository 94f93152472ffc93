//! What expressions come to where a mask holds.
//!
//! A masked zero or minus infinity is structural: it absorbs any other operand, as if that were
//! finite.

use runnel_ein::{Expr, Graph, Node, Reducer, Reduction};
use runnel_tensor::{BinaryOp, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known {
    /// A constant of the program.
    Constant(Scalar),
    /// A constant that the mask gives.
    Masked(Scalar),
    /// Whatever this node is.
    Node(Node),
}

impl Known {
    pub fn value(self) -> Option<Scalar> {
        match self {
            Self::Constant(value) | Self::Masked(value) => Some(value),
            Self::Node(_) => None,
        }
    }

    fn is_masked(self, value: f64) -> bool {
        matches!(self, Self::Masked(masked) if masked.to_f64() == value)
    }
}

/// What each node comes to, by its index, if `given` says what some comparisons and loads are.
pub fn simplify(graph: &Graph, given: impl Fn(Node) -> Option<Scalar>) -> Vec<Known> {
    let mut known: Vec<Known> = Vec::with_capacity(graph.nodes().len());
    for node in graph.nodes() {
        let of = |operand: Node| known[operand.index()];
        let result = given(node).map(Known::Masked).or_else(|| match graph[node] {
            Expr::Constant(value) => Some(Known::Constant(value)),
            Expr::Unary(op, x) if let Known::Masked(x) = of(x) => op.apply(x).map(Known::Masked),
            Expr::Convert(x, ty) if let Known::Masked(x) = of(x) => {
                Some(Known::Masked(x.convert(ty)))
            }
            Expr::Binary(op, x, y) => binary(op, of(x), of(y)),
            Expr::Fma(x, y, z) if of(x).is_masked(0.0) || of(y).is_masked(0.0) => Some(of(z)),
            Expr::Fma(_, _, z) if of(z).is_masked(f64::NEG_INFINITY) => Some(of(z)),
            Expr::Select(condition, x, y) if let Known::Masked(condition) = of(condition) => {
                let chosen = of(if condition.to_bool() { x } else { y });
                Some(chosen.value().map_or(chosen, Known::Masked))
            }
            Expr::Part(whole, _) => {
                let reduction = graph.as_reduction(whole).filter(|it| has_no_effect(it, &known))?;
                Reducer::identity(reduction.reducer.join()?, graph.ty(node)).map(Known::Masked)
            }
            _ => None,
        });
        known.push(result.unwrap_or(Known::Node(node)));
    }
    known
}

/// Whether a reduction's terms come to its identity.
pub fn has_no_effect(reduction: &Reduction, known: &[Known]) -> bool {
    let is_identity = |op, input: &Node| match known[input.index()] {
        Known::Masked(value) => Reducer::identity(op, value.ty()).is_some_and(|identity| {
            identity == value || (op == BinaryOp::Add && value.to_f64() == 0.0)
        }),
        _ => false,
    };
    reduction
        .reducer
        .join()
        .is_some_and(|op| reduction.inputs.iter().any(|input| is_identity(op, input)))
}

fn binary(op: BinaryOp, x: Known, y: Known) -> Option<Known> {
    if let (Some(a), Some(b)) = (x.value(), y.value()) {
        let is_masked = matches!(x, Known::Masked(_)) || matches!(y, Known::Masked(_));
        return op.apply(a, b).filter(|_| is_masked).map(Known::Masked);
    }
    let one_way = |x: Known, y: Known| match op {
        BinaryOp::Mul | BinaryOp::And if x.is_masked(0.0) => Some(x),
        BinaryOp::Div if x.is_masked(0.0) && x.value()?.ty().is_float() => Some(x),
        BinaryOp::Add | BinaryOp::Sub if x.is_masked(f64::NEG_INFINITY) => Some(x),
        BinaryOp::Add | BinaryOp::Sub if y.is_masked(0.0) => Some(x),
        _ => None,
    };
    one_way(x, y).or_else(|| one_way(y, x).filter(|_| op.commutes()))
}
