//! Constructors for index arithmetic, which keep it in one normal form.

use std::cmp::Reverse;

use runnel_tensor::ElementType::I64;
use runnel_tensor::{BinaryOp, Comparison};

use super::{Affine, Expr, Graph, Node, Var};

impl Graph {
    /// An index variable.
    pub fn var(&mut self, var: Var) -> Node {
        self.insert(Expr::Var(var))
    }

    /// One node for each variable.
    pub fn vars(&mut self, vars: &[Var]) -> Vec<Node> {
        vars.iter().map(|&var| self.var(var)).collect()
    }

    /// A constant index.
    pub fn index(&mut self, value: i64) -> Node {
        self.int(I64, value.into())
    }

    /// An `i64` node as a linear combination, which may be of that node alone.
    pub fn as_affine(&self, node: Node) -> Affine {
        match &self[node] {
            Expr::Affine(affine) => affine.clone(),
            Expr::Constant(value) => Affine { terms: vec![], offset: value.to_int() as i64 },
            _ => Affine { terms: vec![(node, 1)], offset: 0 },
        }
    }

    /// How much `index` grows when `var` does by one, or `None` if that is not a constant.
    pub fn stride(&self, index: Node, var: Var) -> Option<i64> {
        let mut stride = 0;
        for (term, coefficient) in self.as_affine(index).terms {
            match self[term] {
                Expr::Var(found) if found == var => stride = coefficient,
                _ if self.depends_on(term, var) => return None,
                _ => {}
            }
        }
        Some(stride)
    }

    /// `offset` plus the sum of `i64` nodes, each times its coefficient.
    pub fn affine(&mut self, terms: impl IntoIterator<Item = (Node, i64)>, offset: i64) -> Node {
        let mut sum = self.flatten(terms, offset);
        while let Some(joined) = self.join_quotient_and_remainder(&sum) {
            sum = joined;
        }
        match sum.terms[..] {
            [] => self.index(sum.offset),
            [(node, 1)] if sum.offset == 0 => node,
            _ => self.insert(Expr::Affine(sum)),
        }
    }

    /// `index` plus a constant.
    pub fn offset(&mut self, index: Node, offset: i64) -> Node {
        self.affine([(index, 1)], offset)
    }

    /// The row-major position of `indices` in `shape`.
    pub fn linearize(&mut self, indices: &[Node], shape: &[usize]) -> Node {
        let mut stride = 1i64;
        let mut terms = Vec::with_capacity(indices.len());
        for (&index, &size) in indices.iter().zip(shape).rev() {
            terms.push((index, stride));
            stride = stride.wrapping_mul(size as i64);
        }
        self.affine(terms, 0)
    }

    /// The indices of a row-major position in `shape`.
    pub fn delinearize(&mut self, position: Node, shape: &[usize]) -> Vec<Node> {
        let mut indices = vec![position; shape.len()];
        let mut rest = position;
        for (dimension, &size) in shape.iter().enumerate().rev() {
            let size = size.max(1) as i64;
            indices[dimension] = if dimension == 0 { rest } else { self.modulo(rest, size) };
            rest = self.floor_div(rest, size);
        }
        indices
    }

    /// `index` divided by a positive constant, rounded down.
    pub fn floor_div(&mut self, index: Node, divisor: i64) -> Node {
        if let Some(&known) = self.quotients.get(&(index, divisor)) {
            return known;
        }
        let (whole, rest) = self.split_multiples(index, divisor);
        let quotient = if let Some((factor, coarse, _)) = self.split_fine_part(rest, divisor) {
            self.floor_div(coarse, divisor / factor)
        } else if let Expr::FloorDiv(inner, first) = self[rest]
            && let Some(both) = first.checked_mul(divisor)
        {
            self.floor_div(inner, both)
        } else {
            self.insert(Expr::FloorDiv(rest, divisor))
        };
        let quotient = self.affine([(whole, 1), (quotient, 1)], 0);
        self.quotients.insert((index, divisor), quotient);
        quotient
    }

    /// The remainder of [`Self::floor_div`].
    pub fn modulo(&mut self, index: Node, divisor: i64) -> Node {
        let (_, rest) = self.split_multiples(index, divisor);
        let range = self.range(rest);
        let quotient = range.least.div_euclid(divisor.into());
        if quotient == range.greatest.div_euclid(divisor.into()) {
            self.offset(rest, (quotient as i64).wrapping_mul(-divisor))
        } else if let Some((factor, coarse, fine)) = self.split_fine_part(rest, divisor) {
            let coarse = self.modulo(coarse, divisor / factor);
            self.affine([(coarse, factor), (fine, 1)], 0)
        } else {
            self.insert(Expr::Modulo(rest, divisor))
        }
    }

    /// `index`, or the nearer of `least` and `greatest` if it lies outside them.
    pub fn clamp_index(&mut self, index: Node, least: i64, greatest: i64) -> Node {
        let (least, greatest) = (self.index(least), self.index(greatest));
        let raised = self.binary(BinaryOp::Max, index, least);
        self.binary(BinaryOp::Min, raised, greatest)
    }

    /// Whether `index` is at least 0 and under `extent`.
    pub fn in_bounds(&mut self, index: Node, extent: usize) -> Node {
        let (zero, extent) = (self.index(0), self.index(extent as i64));
        let above = self.compare(Comparison::Ge, index, zero);
        let below = self.compare(Comparison::Lt, index, extent);
        self.binary(BinaryOp::And, above, below)
    }

    fn flatten(&self, terms: impl IntoIterator<Item = (Node, i64)>, offset: i64) -> Affine {
        let mut sum = Affine { terms: vec![], offset };
        for (node, scale) in terms {
            let part = self.as_affine(node);
            sum.offset = sum.offset.wrapping_add(part.offset.wrapping_mul(scale));
            for (node, coefficient) in part.terms {
                let coefficient = coefficient.wrapping_mul(scale);
                match sum.terms.iter_mut().find(|term| term.0 == node) {
                    Some(term) => term.1 = term.1.wrapping_add(coefficient),
                    None => sum.terms.push((node, coefficient)),
                }
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        // Variables sort by name, so that the order does not depend on how the graph was built.
        sum.terms.sort_by_key(|&(node, coefficient)| {
            let var = if let Expr::Var(var) = self[node] { Some(var) } else { None };
            (Reverse(coefficient.unsigned_abs()), var, node)
        });
        sum
    }

    /// Replaces one `c * floor_div(x, c) + modulo(x, c)` by `x`, which undoes a reshape.
    fn join_quotient_and_remainder(&mut self, sum: &Affine) -> Option<Affine> {
        sum.terms.iter().find_map(|&(remainder, scale)| {
            let Expr::Modulo(x, divisor) = self[remainder] else { return None };
            let quotient = self.floor_div(x, divisor);
            let quotient_scale = scale.checked_mul(divisor)?;
            sum.terms.contains(&(quotient, quotient_scale)).then(|| {
                let change = [(remainder, -scale), (quotient, -quotient_scale), (x, scale)];
                self.flatten(sum.terms.iter().copied().chain(change), sum.offset)
            })
        })
    }

    /// `(whole, rest)` such that `index = whole * divisor + rest`.
    fn split_multiples(&mut self, index: Node, divisor: i64) -> (Node, Node) {
        let sum = self.as_affine(index);
        if !self.affine_range(&sum).fits(I64) {
            return (self.index(0), index);
        }
        let (whole, rest): (Vec<_>, Vec<_>) =
            sum.terms.into_iter().partition(|term| term.1 % divisor == 0);
        let whole = whole.into_iter().map(|(node, coefficient)| (node, coefficient / divisor));
        (
            self.affine(whole, sum.offset.div_euclid(divisor)),
            self.affine(rest, sum.offset.rem_euclid(divisor)),
        )
    }

    /// `(factor, coarse, fine)` such that `index = coarse * factor + fine`, where `factor` divides
    /// `divisor` and `fine` lies under it.
    fn split_fine_part(&mut self, index: Node, divisor: i64) -> Option<(i64, Node, Node)> {
        let factors = self.as_affine(index).terms.into_iter().map(|term| term.1);
        factors.filter(|&factor| factor > 1 && divisor % factor == 0).find_map(|factor| {
            let (coarse, fine) = self.split_multiples(index, factor);
            let range = self.range(fine);
            (range.least >= 0 && range.greatest < factor.into()).then_some((factor, coarse, fine))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Evaluator;

    #[test]
    fn a_reshape_and_its_inverse_cancel() {
        let mut graph = Graph::new();
        let position = graph.var(Var::axis(0, 60));
        let indices = graph.delinearize(position, &[5, 3, 4]);
        assert_eq!(graph.linearize(&indices, &[5, 3, 4]), position);
    }

    #[test]
    fn deeply_nested_reshapes_keep_their_value() {
        let mut graph = Graph::new();
        let var = Var::axis(0, 210);
        let mut position = graph.var(var);
        for _ in 0..60 {
            let indices = graph.delinearize(position, &[35, 6]);
            position = graph.linearize(&[indices[1], indices[0]], &[6, 35]);
        }
        for start in 0..210 {
            let mut evaluator = Evaluator::new(&graph);
            evaluator.bind(var, start);
            let expected = (0..60).fold(start, |at, _| at % 6 * 35 + at / 6);
            assert_eq!(evaluator.value(position, &|_, _| None).to_int(), expected as i128);
        }
    }

    #[test]
    fn simplified_division_keeps_its_value() {
        let vars = Var::axes(&[5, 4]);
        for (a, b, offset, divisor) in [(4, 1, 0, 8), (4, 1, -3, 2), (-6, 2, 7, 12), (3, -1, 0, 5)]
        {
            let mut graph = Graph::new();
            let nodes = graph.vars(&vars);
            let sum = graph.affine([(nodes[0], a), (nodes[1], b)], offset);
            let results = [graph.floor_div(sum, divisor), graph.modulo(sum, divisor)];
            for (i, j) in (0..5).flat_map(|i| (0..4).map(move |j| (i, j))) {
                let mut evaluator = Evaluator::new(&graph);
                evaluator.bind(vars[0], i);
                evaluator.bind(vars[1], j);
                let got = results.map(|node| evaluator.value(node, &|_, _| None).to_int() as i64);
                let sum = a * i as i64 + b * j as i64 + offset;
                assert_eq!(got, [sum.div_euclid(divisor), sum.rem_euclid(divisor)]);
            }
        }
    }
}
