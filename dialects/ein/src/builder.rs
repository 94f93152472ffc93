//! Building formulas over tensors that have names of their own, such as IR values.

use runnel_core::{Attribute, Location, Module, Operation, Type, Value};
use runnel_tensor::{ElementType, TensorType};

use crate::{Axis, Ein, Expr, Formula, Graph, Load, Node, Source, Var, Write};

/// A formula and the tensor that each of its operands stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Computation<T = Value> {
    /// The formula.
    pub formula: Formula,
    /// Its operands, by number.
    pub operands: Vec<T>,
}

/// A graph under construction, which numbers operands as they are loaded.
///
/// ```
/// use runnel_ein::Builder;
/// use runnel_tensor::ElementType::F32;
///
/// let transposed = Builder::define(&[3, 4], |builder, axes| {
///     vec![builder.load("matrix", F32, &[axes[1], axes[0]])]
/// });
/// assert_eq!(transposed.operands, ["matrix"]);
/// ```
#[derive(Clone, Debug)]
pub struct Builder<T = Value> {
    /// The expressions so far.
    pub graph: Graph,
    /// The tensor that each operand number in the graph stands for.
    pub operands: Vec<T>,
}

impl<T> Default for Builder<T> {
    fn default() -> Self {
        Self { graph: Graph::new(), operands: Vec::new() }
    }
}

impl<T: Copy + PartialEq> Builder<T> {
    /// The definition of tensors of one shape. `values` is given the index of an element, and
    /// returns that element of each.
    pub fn define(
        shape: &[usize],
        values: impl FnOnce(&mut Self, &[Node]) -> Vec<Node>,
    ) -> Computation<T> {
        let mut builder = Self::default();
        let vars = Var::axes(shape);
        let indices = builder.graph.vars(&vars);
        let values = values(&mut builder, &indices);
        builder.finish(&Axis::parallel(&vars), &Write::each(&indices, &values))
    }

    /// Lends `build` a builder made of the two parts of one, for use inside a [`Rewriter`].
    ///
    /// [`Rewriter`]: crate::Rewriter
    pub fn borrow<R>(
        graph: &mut Graph,
        operands: &mut Vec<T>,
        build: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let mut lent = Self { graph: std::mem::take(graph), operands: std::mem::take(operands) };
        let built = build(&mut lent);
        (*graph, *operands) = (lent.graph, lent.operands);
        built
    }

    /// An element of `tensor`.
    pub fn load(&mut self, tensor: T, ty: ElementType, indices: &[Node]) -> Node {
        let operand = number(&mut self.operands, tensor);
        self.graph.operand(operand, ty, indices)
    }

    /// Element `indices` of one result of a definition. `load` is given each element that the
    /// definition reads, and returns its value: [`Self::load`], or a deeper inlining.
    pub fn inline(
        &mut self,
        definition: (&Formula, &[T]),
        result: usize,
        indices: &[Node],
        mut load: impl FnMut(&mut Self, T, ElementType, &[Node]) -> Node,
    ) -> Node {
        let (formula, tensors) = definition;
        let Self { graph, operands } = self;
        formula.inline(graph, result, indices, |graph, Load { source, ty, indices }| {
            let Source::Operand(operand) = source else { return graph.load(source, ty, &indices) };
            Self::borrow(graph, operands, |builder| load(builder, tensors[operand], ty, &indices))
        })
    }

    /// The formula that makes `writes`, with only the operands that it reads.
    pub fn finish(&self, axes: &[Axis], writes: &[Write]) -> Computation<T> {
        Computation::new(&Formula::new(&self.graph, axes, writes), &self.operands)
    }
}

impl<T: Copy + PartialEq> Computation<T> {
    /// `formula` over `tensors`, with each tensor that it reads listed once, in order of use.
    pub fn new(formula: &Formula, tensors: &[T]) -> Self {
        let mut operands = Vec::new();
        let mut renumbered = false;
        for (_, load) in formula.loads() {
            if let Source::Operand(old) = load.source {
                renumbered |= number(&mut operands, tensors[old]) != old;
            }
        }
        if !renumbered {
            return Self { formula: formula.clone(), operands };
        }
        let formula = formula.rewrite(|graph: &mut Graph, _, expr| match expr {
            Expr::Load(Load { source: Source::Operand(old), ty, indices }) => {
                graph.operand(number(&mut operands, tensors[old]), ty, &indices)
            }
            other => graph.build(other),
        });
        Self { formula, operands }
    }
}

impl Computation {
    /// The `ein.define` of a definition, with new values as its results.
    pub fn into_define(self, module: &mut Module, location: &Location) -> Operation {
        let (graph, shape) = (self.formula.graph(), self.formula.shape());
        let types = self.formula.values().into_iter().map(|value| graph.ty(value));
        let results = module.new_values(types.map(|ty| Type::from(TensorType::new(ty, &*shape))));
        Operation::new(Ein::Define, self.operands, results, location)
            .with_attribute("formula", Attribute::custom(self.formula))
    }
}

/// The position of `item` in `list`, to which it is added if need be.
fn number<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
