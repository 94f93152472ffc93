//! Writes StableHLO as formulas, such as `g * (1.0 - y * y)`.
//!
//! Every result's type is given, so nothing here can fail. Rules write what might be needed, and
//! what is not is removed afterwards.

mod arithmetic;
mod indexing;
mod matrix;
mod regions;
mod shape;

use std::cell::{Ref, RefCell, RefMut};

use runnel_core::{
    Attribute, DenseElements, Location, Module, OpName, Operation, Region, Type, Value,
};
use runnel_stablehlo::StableHlo;
use runnel_tensor::{ElementType, Scalar, TensorType};

pub use self::indexing::{index_type, point_numbers};
pub use self::matrix::Triangle;
pub use self::shape::{Padding, others};

pub struct Emitter {
    module: RefCell<Module>,
    ops: RefCell<Vec<Operation>>,
    location: RefCell<Location>,
}

/// A value, from which more can be made.
#[derive(Clone, Copy)]
pub struct Term<'e> {
    pub emitter: &'e Emitter,
    pub value: Value,
}

pub fn values(terms: &[Term<'_>]) -> Vec<Value> {
    terms.iter().map(|term| term.value).collect()
}

pub fn types(terms: &[Term<'_>]) -> Vec<Type> {
    terms.iter().map(|term| term.emitter.module().value_type(term.value).clone()).collect()
}

impl Emitter {
    pub fn new(module: Module, location: &Location) -> Self {
        Self { module: module.into(), ops: RefCell::default(), location: location.clone().into() }
    }

    pub fn into_module(self) -> Module {
        self.module.into_inner()
    }

    pub fn module(&self) -> Ref<'_, Module> {
        self.module.borrow()
    }

    fn module_mut(&self) -> RefMut<'_, Module> {
        self.module.borrow_mut()
    }

    pub fn location(&self) -> Location {
        self.location.borrow().clone()
    }

    /// Sets the location of the ops to come.
    pub fn locate(&self, location: &Location) {
        self.location.replace(location.clone());
    }

    pub fn term(&self, value: Value) -> Term<'_> {
        Term { emitter: self, value }
    }

    pub fn terms(&self, values: &[Value]) -> Vec<Term<'_>> {
        values.iter().map(|&value| self.term(value)).collect()
    }

    /// A value that the caller must define.
    pub fn fresh(&self, ty: impl Into<Type>) -> Term<'_> {
        self.term(self.module_mut().new_value(ty))
    }

    pub fn extend(&self, ops: impl IntoIterator<Item = Operation>) {
        self.ops.borrow_mut().extend(ops);
    }

    pub fn take_ops(&self) -> Vec<Operation> {
        self.ops.take()
    }

    /// The ops that `write` emits, which are kept apart, and what it returns.
    pub fn collect<T>(&self, write: impl FnOnce() -> T) -> (Vec<Operation>, T) {
        let outer = self.ops.take();
        let returned = write();
        (self.ops.replace(outer), returned)
    }

    pub fn op(&self, kind: impl Into<OpName>, operands: &[Term<'_>]) -> Draft<'_> {
        Draft { emitter: self, op: Operation::new(kind, values(operands), [], &self.location()) }
    }

    /// Starts an op with the name and attributes of `model`, and none of its regions.
    pub fn op_like(&self, model: &Operation, operands: &[Term<'_>]) -> Draft<'_> {
        let mut draft = self.op(model.name.clone(), operands);
        draft.op.attributes = model.attributes.clone();
        draft
    }

    pub fn constant(&self, data: impl Into<DenseElements>) -> Term<'_> {
        let data = data.into();
        let ty = data.ty().clone();
        self.op(StableHlo::Constant, &[]).with("value", data).gives(ty)
    }

    pub fn splat(&self, value: Scalar, shape: &[usize]) -> Term<'_> {
        self.constant(DenseElements::splat(TensorType::new(value.ty(), shape), value))
    }

    pub fn zeros(&self, element: ElementType, shape: &[usize]) -> Term<'_> {
        self.splat(Scalar::zero(element), shape)
    }
}

/// An op under construction.
#[must_use]
pub struct Draft<'e> {
    emitter: &'e Emitter,
    op: Operation,
}

impl<'e> Draft<'e> {
    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.op.attributes.insert(name, value);
        self
    }

    pub fn with_case(self, name: &str, enumeration: &str, case: &str) -> Self {
        self.with(name, Attribute::enum_case("stablehlo", enumeration, case))
    }

    /// Copies those of these attributes that `model` has.
    pub fn copying(self, model: &Operation, names: &[&str]) -> Self {
        let present = names.iter().filter_map(|name| Some((name, model.attribute(name)?)));
        present.fold(self, |draft, (name, value)| draft.with(name, value.clone()))
    }

    pub fn region(mut self, region: Region) -> Self {
        self.op.regions.push(region);
        self
    }

    pub fn gives(self, ty: impl Into<Type>) -> Term<'e> {
        self.gives_all([ty.into()])[0]
    }

    pub fn gives_all(mut self, types: impl IntoIterator<Item = Type>) -> Vec<Term<'e>> {
        let results: Vec<_> = types.into_iter().map(|ty| self.emitter.fresh(ty)).collect();
        self.op.results = values(&results);
        self.emitter.extend([self.op]);
        results
    }
}

impl<'e> Term<'e> {
    /// Whether this is a tensor of real or complex floats.
    pub fn is_float(self) -> bool {
        let module = self.emitter.module();
        module.tensor_type(self.value).is_some_and(|ty| ty.element.real().is_float())
    }

    pub fn ty(self) -> TensorType {
        let module = self.emitter.module();
        module.tensor_type(self.value).expect("formulas are on tensors of static shape").clone()
    }

    pub fn element(self) -> ElementType {
        self.ty().element
    }

    pub fn is_complex(self) -> bool {
        self.element().is_complex()
    }

    pub fn shape(self) -> Vec<usize> {
        self.ty().shape
    }

    pub fn rank(self) -> usize {
        self.ty().rank()
    }

    /// The type with this element and another shape.
    pub fn shaped(self, shape: &[usize]) -> TensorType {
        TensorType::new(self.element(), shape)
    }

    /// A constant of this type.
    pub fn filled(self, value: f64) -> Self {
        self.emitter.splat(Scalar::from_f64(self.element(), value), &self.shape())
    }

    /// The same for an integer, which wraps.
    pub fn filled_with_integer(self, value: i128) -> Self {
        self.emitter.splat(Scalar::from_int(self.element(), value), &self.shape())
    }

    pub fn zeros(self) -> Self {
        self.emitter.zeros(self.element(), &self.shape())
    }
}
