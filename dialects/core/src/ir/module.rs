//! A whole program.

use std::fmt;
use std::sync::Arc;

use runnel_tensor::TensorType;
use rustc_hash::FxHashMap;

use crate::{
    Attributes, Builtin, Function, FunctionType, Location, Operation, PrintOptions, Region, Type,
};

/// An op's result or a region's argument: an index into its [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// A number that no other value of its module has.
    #[doc(hidden)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A program: its ops, and the types of their values.
#[derive(Clone, Debug, Default)]
pub struct Module {
    types: Vec<Type>,
    names: FxHashMap<Value, Arc<str>>,
    /// The module's attributes. Its name is `sym_name`.
    pub attributes: Attributes,
    /// The top-level ops, which are usually functions.
    pub body: Region,
    /// Where the module starts.
    pub location: Location,
}

impl Module {
    /// An empty module.
    pub fn new() -> Self {
        Self::default()
    }

    /// If a file's only op is a `builtin.module`, that is the module.
    pub(crate) fn unwrapped(mut self) -> Self {
        if matches!(&self.body.ops[..], [op] if op.is(Builtin::Module) && op.regions.len() == 1) {
            let mut op = self.body.ops.remove(0);
            self.body = op.regions.remove(0);
            self.attributes = op.attributes;
            self.location = op.location;
        }
        self
    }

    /// A fresh value, for one op or region to define.
    pub fn new_value(&mut self, ty: impl Into<Type>) -> Value {
        self.types.push(ty.into());
        Value(self.types.len() as u32 - 1)
    }

    /// A fresh value for each type.
    pub fn new_values(&mut self, types: impl IntoIterator<Item = Type>) -> Vec<Value> {
        types.into_iter().map(|ty| self.new_value(ty)).collect()
    }

    /// How many values have been made.
    pub(crate) fn value_count(&self) -> usize {
        self.types.len()
    }

    /// The type of a value of this module.
    pub fn value_type(&self, value: Value) -> &Type {
        &self.types[value.index()]
    }

    /// The type of each value.
    pub fn value_types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.value_type(value).clone()).collect()
    }

    /// The type of a value that is a tensor with a static shape.
    pub fn tensor_type(&self, value: Value) -> Option<&TensorType> {
        self.value_type(value).as_tensor()
    }

    /// Changes the type of a value.
    pub fn set_value_type(&mut self, value: Value, ty: impl Into<Type>) {
        self.types[value.index()] = ty.into();
    }

    /// The name of a function's argument: that in its `loc(...)`, or else the one it was written with.
    pub fn value_name(&self, value: Value) -> Option<&str> {
        self.names.get(&value).map(|name| &**name)
    }

    /// Records the name that [`Self::value_name`] gives.
    #[doc(hidden)]
    pub fn set_value_name(&mut self, value: Value, name: Arc<str>) {
        self.names.insert(value, name);
    }

    /// The types of an op's operands and results.
    pub fn signature(&self, op: &Operation) -> FunctionType {
        FunctionType {
            inputs: self.value_types(&op.operands),
            results: self.value_types(&op.results),
        }
    }

    /// The top-level functions.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.body.ops.iter().filter_map(Function::new)
    }

    /// The top-level function with this name.
    pub fn function(&self, name: &str) -> Option<Function<'_>> {
        self.functions().find(|function| function.name() == name)
    }

    /// Adds a public function, whose signature is that of `body`.
    pub fn add_function(&mut self, name: &str, body: Region, location: &Location) {
        let mut function = Operation::new(Builtin::Func, [], [], location)
            .with_attribute("sym_name", name)
            .with_region(body);
        self.update_signature(&mut function);
        self.body.ops.push(function);
    }

    /// Sets a function's signature to the types that its body takes and returns.
    pub fn update_signature(&self, function: &mut Operation) {
        if let Some(body) = function.regions.first().filter(|body| !body.ops.is_empty()) {
            let inputs = self.value_types(&body.arguments);
            let signature = FunctionType { inputs, results: self.value_types(body.returned()) };
            function.attributes.insert("function_type", Type::Function(Arc::new(signature)));
        }
    }

    /// Calls `change` on the body of each function that has one, then updates its signature.
    ///
    /// The body is taken out of the module meanwhile, so that `change` can make values.
    pub fn transform_functions<E>(
        &mut self,
        mut change: impl FnMut(&mut Self, &mut Region) -> Result<(), E>,
    ) -> Result<(), E> {
        for index in 0..self.body.ops.len() {
            if Function::new(&self.body.ops[index]).is_none_or(|f| f.body().ops.is_empty()) {
                continue;
            }
            let mut body = std::mem::take(&mut self.body.ops[index].regions[0]);
            let outcome = change(self, &mut body);
            let mut function = self.body.ops[index].clone();
            function.regions[0] = body;
            self.update_signature(&mut function);
            self.body.ops[index] = function;
            outcome?;
        }
        Ok(())
    }
}

/// The module's text, in custom syntax.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.print(PrintOptions::default()))
    }
}
