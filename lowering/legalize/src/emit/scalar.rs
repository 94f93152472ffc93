//! Folds a region of `ein` ops into one expression.

use runnel_core::{Diagnostic, Operation};
use runnel_ein::{Ein, Graph, Node, Source};
use rustc_hash::FxHashMap;

use super::sketch::Reader;
use super::{Emitter, Sketch, Value};
use crate::scalar_function::ScalarFunction;

impl Emitter<'_> {
    /// Ends the innermost region, whose arguments and results are scalars, as a function.
    pub fn close_as_function(
        &mut self,
        arguments: &[Value],
        results: &[Value],
    ) -> Result<ScalarFunction, Diagnostic> {
        let terminator = Operation::new(Ein::Yield, results, [], &self.location);
        let mut region = self.close(arguments.to_vec(), terminator);
        region.remove_dead_ops();
        let ops = region.without_terminator();
        if let Some(op) = ops.iter().find(|op| !op.is(Ein::Define)) {
            let message = "a loop, an update or a library call cannot be compiled inside a region \
                           that is applied to each element";
            return Err(Diagnostic::new(&op.location, message));
        }
        let Sketch { mut graph, mut reader } = Sketch::new(self);
        reader.operands.extend(arguments);
        let mut expansion = Expansion { reader, known: FxHashMap::default() };
        let mut parameters = Vec::new();
        for (number, &argument) in arguments.iter().enumerate() {
            parameters.push(ScalarFunction::parameter(
                &mut graph,
                number,
                self.ty(argument).element,
            ));
            expansion.known.insert((argument, Vec::new()), parameters[number]);
        }
        // Taking the scalars in order keeps the recursion shallow.
        for &value in ops.iter().flat_map(|op| &op.results) {
            if self.shape(value).is_empty() {
                expansion.element(&mut graph, value, Vec::new());
            }
        }
        let element = |&result: &Value| expansion.element(&mut graph, result, Vec::new());
        let results: Vec<Node> = results.iter().map(element).collect();
        let captures = if reads_only_parameters(&graph, &results, arguments.len()) {
            Vec::new()
        } else {
            expansion.reader.operands.into_iter().skip(arguments.len()).collect()
        };
        Ok(ScalarFunction { graph, parameters, captures, results })
    }
}

fn reads_only_parameters(graph: &Graph, results: &[Node], count: usize) -> bool {
    graph.reachable(results.iter().copied()).into_iter().all(|node| match &graph[node] {
        runnel_ein::Expr::Load(load) => load.source < Source::Operand(count),
        _ => true,
    })
}

struct Expansion<'e> {
    reader: Reader<'e>,
    known: FxHashMap<(Value, Vec<Node>), Node>,
}

impl Expansion<'_> {
    fn element(&mut self, graph: &mut Graph, value: Value, indices: Vec<Node>) -> Node {
        let key = (value, indices);
        if let Some(&node) = self.known.get(&key) {
            return node;
        }
        let emitter = self.reader.emitter;
        let is_inside = emitter.depth(value) == emitter.scopes.len();
        let node = match emitter.definitions.get(&value).filter(|_| is_inside) {
            Some(it) => it.formula.inline(graph, it.result, &key.1, |graph, load| {
                self.element(graph, it.operand(&load), load.indices)
            }),
            None => self.reader.read(graph, value, &key.1),
        };
        self.known.insert(key, node);
        node
    }
}
