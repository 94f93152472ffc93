//! Copying expressions from one graph to another, with substitutions.
//!
//! Inlining, tiling, unrolling and every local rewrite are this one operation.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Expr, Graph, Node, Reduction, Var, VarClass, recurse};
use crate::Write;

/// Decides what each copied expression becomes.
pub trait Rewriter {
    /// The node for `expr`, which is the source's node `original` with its operands already in
    /// `graph`. The result may depend on no variable that those operands do not, except axes.
    fn rewrite(&mut self, graph: &mut Graph, original: Node, expr: Expr) -> Node;
}

impl<F: FnMut(&mut Graph, Node, Expr) -> Node> Rewriter for F {
    fn rewrite(&mut self, graph: &mut Graph, original: Node, expr: Expr) -> Node {
        self(graph, original, expr)
    }
}

/// The rewriter that changes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Verbatim;

impl Rewriter for Verbatim {
    fn rewrite(&mut self, graph: &mut Graph, _: Node, expr: Expr) -> Node {
        graph.build(expr)
    }
}

/// What a variable of the source stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Image {
    Value(Node),
    Renamed(Var),
}

/// A copy in progress out of one graph and into one other.
///
/// A variable that is not bound stays as it is. Reductions get the first variables that capture
/// nothing, so equal reductions from different sources become one node.
pub struct Import<'a, R> {
    source: &'a Graph,
    rewriter: R,
    images: Vec<(Var, Image)>,
    replacements: FxHashMap<Node, Node>,
    done: FxHashMap<(Node, SmallVec<[Image; 3]>), Node>,
}

impl<'a, R: Rewriter> Import<'a, R> {
    /// Starts a copy out of `source`.
    pub fn new(source: &'a Graph, rewriter: R) -> Self {
        let (replacements, done) = Default::default();
        Self { source, rewriter, images: Vec::new(), replacements, done }
    }

    /// From here on, `var` stands for `value`, a node of the target.
    pub fn bind(&mut self, var: Var, value: Node) -> &mut Self {
        self.images.retain(|image| image.0 != var);
        self.images.push((var, Image::Value(value)));
        self
    }

    /// Binds each variable to the node at the same position.
    pub fn bind_all(&mut self, vars: &[Var], values: &[Node]) -> &mut Self {
        for (&var, &value) in vars.iter().zip(values) {
            self.bind(var, value);
        }
        self
    }

    /// Makes the source's node `original`, which depends on axes alone, stand for `value`.
    pub fn replace(&mut self, original: Node, value: Node) -> &mut Self {
        self.replacements.insert(original, value);
        self
    }

    /// The node of `target` for the source's `node`.
    pub fn node(&mut self, target: &mut Graph, node: Node) -> Node {
        if let Some(&replacement) = self.replacements.get(&node) {
            return replacement;
        }
        let source = self.source;
        let key = (node, source.free_vars(node).iter().map(|&var| self.image(var)).collect());
        if let Some(&copied) = self.done.get(&key) {
            return copied;
        }
        let copied = match &source[node] {
            Expr::Var(var) => match self.image(*var) {
                Image::Value(value) => value,
                Image::Renamed(var) => target.var(var),
            },
            &Expr::State(owner, part, ty) => {
                let owner = self.renamed(owner);
                self.rewriter.rewrite(target, node, Expr::State(owner, part, ty))
            }
            Expr::Reduce(reduction) => {
                let reduction = recurse(|| self.reduction(target, reduction, &key.1));
                self.rewriter.rewrite(target, node, Expr::Reduce(Box::new(reduction)))
            }
            expr => {
                let expr = recurse(|| expr.map_operands(|operand| self.node(target, operand)));
                self.rewriter.rewrite(target, node, expr)
            }
        };
        self.done.insert(key, copied);
        copied
    }

    /// [`Self::node`] for each of `nodes`.
    pub fn nodes(&mut self, target: &mut Graph, nodes: &[Node]) -> Vec<Node> {
        nodes.iter().map(|&node| self.node(target, node)).collect()
    }

    /// Each of `writes`, with its nodes copied to `target`.
    pub fn writes(&mut self, target: &mut Graph, writes: &[Write]) -> Vec<Write> {
        writes.iter().map(|write| write.map(|node| self.node(target, node))).collect()
    }

    fn image(&self, var: Var) -> Image {
        let bound = self.images.iter().rfind(|image| image.0 == var);
        bound.map_or(Image::Renamed(var), |image| image.1)
    }

    fn renamed(&self, var: Var) -> Var {
        if let Image::Renamed(new) = self.image(var) { new } else { var }
    }

    fn reduction(&mut self, target: &mut Graph, old: &Reduction, free: &[Image]) -> Reduction {
        let mut taken = Vec::new();
        for image in free {
            match *image {
                Image::Value(value) => taken.extend_from_slice(target.free_vars(value)),
                Image::Renamed(var) => taken.push(var),
            }
        }
        let window = old.window.map(|ends| ends.map(|end| self.node(target, end)));
        let outer = self.images.len();
        let mut vars = Vec::with_capacity(old.vars.len());
        for &var in &old.vars {
            let new = match var.class {
                VarClass::Lane => var,
                _ => Var::reduced_avoiding(var.extent, &taken),
            };
            taken.push(new);
            vars.push(new);
            self.images.push((var, Image::Renamed(new)));
        }
        let inputs = self.nodes(target, &old.inputs);
        self.images.truncate(outer);
        Reduction { reducer: old.reducer, vars, inputs, window }
    }
}

impl Graph {
    /// Rebuilds `roots` with each key of `replaced` standing for its value, and returns the map
    /// with every node under them added. No variable is renamed.
    pub fn replace(
        &mut self,
        roots: &[Node],
        mut replaced: FxHashMap<Node, Node>,
    ) -> FxHashMap<Node, Node> {
        for node in self.reachable(roots.iter().copied()) {
            if !replaced.contains_key(&node) {
                let expr = self[node].map_operands(|operand| replaced[&operand]);
                replaced.insert(node, self.build(expr));
            }
        }
        replaced
    }

    /// `nodes` of this same graph, with each variable of `vars` replaced by its value.
    pub fn substitute(&mut self, nodes: &[Node], vars: &[Var], values: &[Node]) -> Vec<Node> {
        let mut source = Graph::new();
        let nodes = Import::new(self, Verbatim).nodes(&mut source, nodes);
        Import::new(&source, Verbatim).bind_all(vars, values).nodes(self, &nodes)
    }
}

#[cfg(test)]
mod tests {
    use runnel_tensor::ElementType::F32;

    use super::*;

    #[test]
    fn a_reduction_does_not_capture_what_is_substituted_into_it() {
        let (i, k) = (Var::axis(0, 4), Var::reduced(0, 4));
        let mut graph = Graph::new();
        let indices = graph.vars(&[i, k]);
        let element = graph.operand(0, F32, &indices);
        let row_sum = graph.sum(&[k], element);
        let moved = graph.substitute(&[row_sum], &[i], &[indices[1]])[0];
        assert_eq!(graph.free_vars(moved), [k]);
        assert_eq!(graph.as_reduction(moved).unwrap().vars, [Var::reduced(1, 4)]);
    }
}
