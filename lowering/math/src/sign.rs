//! The side of zero that a float's form shows it to be on, as that of a sum of squares does.

use runnel_ein::{Expr, Graph, Node};
use runnel_tensor::{BinaryOp, UnaryOp};

/// The most nodes that are looked at.
const MOST_STEPS: usize = 64;

/// What holds for each value of a node, unless it is NaN. A zero counts as on either side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Side {
    pub(crate) is_negative: bool,
    /// The least distance from zero.
    pub(crate) margin: f64,
}

impl Side {
    const POSITIVE: Self = Self { is_negative: false, margin: 0.0 };

    pub(crate) fn of(graph: &Graph, node: Node) -> Option<Self> {
        Search { graph, steps: MOST_STEPS }.side(node)
    }

    fn plus(self, other: Self) -> Option<Self> {
        let margin = self.margin.max(other.margin);
        (self.is_negative == other.is_negative).then_some(Self { margin, ..self })
    }
}

struct Search<'a> {
    graph: &'a Graph,
    steps: usize,
}

impl Search<'_> {
    fn side(&mut self, node: Node) -> Option<Side> {
        self.steps = self.steps.checked_sub(1)?;
        match self.graph[node] {
            Expr::Constant(value) => {
                Some(Side { is_negative: value.to_f64() < 0.0, margin: value.to_f64().abs() })
            }
            Expr::Unary(UnaryOp::Abs | UnaryOp::Sqrt, _) => Some(Side::POSITIVE),
            Expr::Unary(UnaryOp::Neg, x) => {
                self.side(x).map(|side| Side { is_negative: !side.is_negative, ..side })
            }
            Expr::Binary(BinaryOp::Mul, x, y) => self.product(x, y),
            Expr::Binary(BinaryOp::Add, x, y) => self.side(x)?.plus(self.side(y)?),
            Expr::Fma(x, y, z) => self.product(x, y)?.plus(self.side(z)?),
            _ => None,
        }
    }

    fn product(&mut self, x: Node, y: Node) -> Option<Side> {
        let is_negative = x != y && self.side(x)?.is_negative != self.side(y)?.is_negative;
        Some(Side { is_negative, margin: 0.0 })
    }
}

#[cfg(test)]
mod tests {
    use runnel_tensor::ElementType::F32;

    use super::*;

    #[test]
    fn a_sum_has_a_side_only_if_its_terms_agree() {
        let mut graph = Graph::new();
        let [x, y] = [0, 1].map(|operand| graph.operand(operand, F32, &[]));
        let (square, scale) = (graph.mul(x, x), graph.float(F32, -0.5));
        let distance = graph.fma(y, y, square);
        let scaled = graph.mul(distance, scale);
        let lowered = graph.add(scaled, scale);
        let softened = graph.unary(UnaryOp::Neg, lowered);
        let sides = [distance, scaled, lowered, softened]
            .map(|node| Side::of(&graph, node).map(|it| (it.is_negative, it.margin)));
        assert_eq!(sides, [(false, 0.0), (true, 0.0), (true, 0.5), (false, 0.5)].map(Some));

        let unknown =
            [graph.fma(y, y, scaled), graph.fma(x, y, square), graph.add(distance, scale)];
        assert_eq!(unknown.map(|node| Side::of(&graph, node)), [None; 3]);
    }
}
