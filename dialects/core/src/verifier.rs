//! Checks that a module is well formed and that each op meets its constraints.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use crate::{
    Builtin, Diagnostic, Function, Module, OpError, Operation, Region, Separated, Type, Value,
    ensure,
};

/// The ops of a module that have names.
type Symbols<'a> = FxHashMap<&'a str, &'a Operation>;

/// An op, with what is needed to look at its types. Its counts and attributes have been checked.
#[derive(Clone, Copy)]
pub struct OpView<'a> {
    /// The module that holds the types.
    pub module: &'a Module,
    /// The op.
    pub op: &'a Operation,
    /// Those of the nearest module, while a whole module is being verified.
    symbols: Option<&'a Symbols<'a>>,
    producers: &'a [Option<&'a Operation>],
}

impl<'a> OpView<'a> {
    /// A view of an op that refers to the top-level functions of `module`.
    pub fn new(module: &'a Module, op: &'a Operation) -> Self {
        Self { module, op, symbols: None, producers: &[] }
    }

    /// The op that gives an operand. It is known only while a whole module is being verified.
    #[doc(hidden)]
    pub fn producer(self, index: usize) -> Option<&'a Operation> {
        *self.producers.get(self.op.operands[index].index())?
    }

    /// The type of an operand.
    pub fn operand_type(self, index: usize) -> &'a Type {
        self.module.value_type(self.op.operands[index])
    }

    /// The type of a result.
    pub fn result_type(self, index: usize) -> &'a Type {
        self.module.value_type(self.op.results[index])
    }

    /// The operands' types.
    pub fn operand_types(self) -> Vec<Type> {
        self.module.value_types(&self.op.operands)
    }

    /// The results' types.
    pub fn result_types(self) -> Vec<Type> {
        self.module.value_types(&self.op.results)
    }

    /// The types of a region's arguments.
    pub fn argument_types(self, region: usize) -> Vec<Type> {
        self.module.value_types(&self.op.regions[region].arguments)
    }

    /// The types that a region returns.
    pub fn returned_types(self, region: usize) -> Vec<Type> {
        self.module.value_types(self.op.regions[region].returned())
    }

    /// The function with this name in the nearest module.
    pub fn function(self, name: &str) -> Result<Function<'a>, OpError> {
        let found = match self.symbols {
            Some(symbols) => symbols.get(name).and_then(|op| Function::new(op)),
            None => self.module.function(name),
        };
        found.ok_or_else(|| format!("refers to @{name}, which is not a function").into())
    }

    /// The result types of the function `name`, which must take the op's operands.
    #[doc(hidden)]
    pub fn call_results(self, name: &str) -> Result<Vec<Type>, OpError> {
        let (signature, operands) = (self.function(name)?.signature(), self.operand_types());
        ensure!(
            Type::all_compatible(&operands, &signature.inputs),
            "passes ({}), but @{name} takes ({})",
            Separated(&operands),
            Separated(&signature.inputs)
        );
        Ok(signature.results.clone())
    }

    /// The results' types as the op's row infers them, or as declared if it infers none.
    pub fn infer(self) -> Result<Vec<Type>, OpError> {
        let Some(definition) = self.definition() else { return Ok(self.result_types()) };
        definition.check_structure(self.op)?;
        definition.infer.map_or_else(|| Ok(self.result_types()), |infer| infer(self))
    }

    /// Checks this op's own constraints, without looking at the ops in its regions.
    pub fn verify(self) -> Result<(), OpError> {
        let (inferred, declared) = (self.infer()?, self.result_types());
        ensure!(
            Type::all_compatible(&inferred, &declared),
            "is declared to give ({}), but gives ({})",
            Separated(&declared),
            Separated(&inferred)
        );
        self.definition().and_then(|row| row.verify).map_or(Ok(()), |verify| verify(self))
    }
}

impl Deref for OpView<'_> {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        self.op
    }
}

/// Checks the whole module, and returns its first error.
pub fn verify(module: &Module) -> Result<(), Diagnostic> {
    let states = vec![State::Undefined; module.value_count()];
    let producers = vec![None; module.value_count()];
    Verifier { module, states, producers, isolation: 0 }.module_body(&module.body)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    /// In scope, inside this many isolated ops.
    Visible(usize),
    Expired,
}

struct Verifier<'a> {
    module: &'a Module,
    states: Vec<State>,
    producers: Vec<Option<&'a Operation>>,
    isolation: usize,
}

impl<'a> Verifier<'a> {
    fn module_body(&mut self, body: &'a Region) -> Result<(), Diagnostic> {
        let mut symbols = FxHashMap::default();
        for op in &body.ops {
            let Some(name) = op.string("sym_name") else { continue };
            if let Some(first) = symbols.insert(name, op) {
                let error = op.error(format!("defines @{name} again"));
                return Err(error.with_note(&first.location, "the first definition is here"));
            }
        }
        self.ops(body, &symbols)
    }

    fn ops(&mut self, region: &'a Region, symbols: &Symbols<'a>) -> Result<(), Diagnostic> {
        for (index, op) in region.ops.iter().enumerate() {
            if op.is_terminator() && index + 1 < region.ops.len() {
                return Err(op.error("must be the last op of its region"));
            }
            self.op(op, symbols).map_err(|error| error.at(op))?;
        }
        for value in region.ops.iter().flat_map(|op| &op.results).chain(&region.arguments) {
            if let Some(state) = self.states.get_mut(value.index()) {
                *state = State::Expired;
            }
        }
        Ok(())
    }

    fn op(&mut self, op: &'a Operation, symbols: &Symbols<'a>) -> Result<(), OpError> {
        for (index, operand) in op.operands.iter().enumerate() {
            let visible = self.states.get(operand.index()) == Some(&State::Visible(self.isolation));
            ensure!(visible, "has an operand #{index} that is not defined before it");
        }
        let isolated = usize::from(op.definition().is_some_and(|row| row.isolated));
        self.isolation += isolated;
        for region in &op.regions {
            self.define(&region.arguments)?;
            if op.is(Builtin::Module) {
                self.module_body(region)?;
            } else {
                self.ops(region, symbols)?;
            }
            check_terminator(op, region)?;
        }
        self.isolation -= isolated;
        self.define(&op.results)?;
        op.results.iter().for_each(|result| self.producers[result.index()] = Some(op));
        OpView { module: self.module, op, symbols: Some(symbols), producers: &self.producers }
            .verify()
    }

    fn define(&mut self, values: &[Value]) -> Result<(), OpError> {
        for value in values {
            let state =
                self.states.get_mut(value.index()).ok_or("has a value of another module")?;
            ensure!(*state == State::Undefined, "defines a value that is defined elsewhere too");
            *state = State::Visible(self.isolation);
        }
        Ok(())
    }
}

fn check_terminator(op: &Operation, region: &Region) -> Result<(), OpError> {
    let is_declaration = op.is(Builtin::Func) && region.ops.is_empty();
    if is_declaration || op.definition().is_none_or(|row| row.open_regions) {
        return Ok(());
    }
    let ends = region.ops.last().is_some_and(|op| op.is_terminator() || op.definition().is_none());
    ensure!(ends, "has a region that does not end with a terminator");
    Ok(())
}
