//! Types and IR in the form that C reads.

use std::any::Any;
use std::ptr;
use std::rc::Rc;

use runnel_core::{Module, Operation, Value};
use runnel_tensor::{Tensor, TensorType};
use rustc_hash::FxHashMap;

use super::abi::{self, List};

/// Owns all that its views point to, which stays where it is until the arena is dropped.
#[derive(Default)]
pub struct Arena(Vec<Rc<dyn Any>>);

impl Arena {
    fn keep<T: Any>(&mut self, value: T) -> Rc<T> {
        let kept = Rc::new(value);
        self.0.push(kept.clone());
        kept
    }

    fn pointer<T: Any>(&mut self, value: T) -> *const T {
        Rc::as_ptr(&self.keep(value))
    }

    fn list<T: Any>(&mut self, items: Vec<T>) -> List<T> {
        List { count: items.len(), items: self.keep(items).as_ptr() }
    }

    fn text(&mut self, text: &[u8]) -> abi::Text {
        self.list([text, b"\0"].concat()).items.cast()
    }

    /// A tensor whose content is at `data`, or only a type if that is null.
    pub fn tensor(&mut self, ty: &TensorType, data: *const u8) -> *const abi::Tensor {
        let tensor = abi::Tensor {
            size: size_of::<abi::Tensor>(),
            element: self.text(ty.element.name().as_bytes()),
            rank: ty.rank(),
            shape: self.list(ty.shape.clone()).items,
            count: ty.element_count(),
            bytes: ty.bytes(),
            data: data.cast_mut().cast(),
        };
        self.pointer(tensor)
    }

    pub fn arguments(
        &mut self,
        tensors: [Vec<(&TensorType, *const u8)>; 2],
        config: &[u8],
    ) -> abi::Arguments {
        let [operands, results] = tensors.map(|tensors| {
            let views = tensors.into_iter().map(|(ty, data)| self.tensor(ty, data)).collect();
            self.list(views)
        });
        let (size, config_bytes) = (size_of::<abi::Arguments>(), config.len());
        abi::Arguments { size, operands, results, config: self.text(config), config_bytes }
    }

    /// The function that runs `ops`, if all its values are tensors.
    pub fn function(
        &mut self,
        module: &Module,
        ops: &[Operation],
        [arguments, returned]: [&[Value]; 2],
    ) -> Option<abi::Function> {
        let (numbers, types) = Default::default();
        let mut writer = Writer { arena: self, module, numbers, types };
        let body = writer.region(arguments, ops, returned)?;
        let types = writer.types;
        Some(abi::Function { size: size_of::<abi::Function>(), values: self.list(types), body })
    }
}

struct Writer<'a> {
    arena: &'a mut Arena,
    module: &'a Module,
    numbers: FxHashMap<Value, usize>,
    types: Vec<*const abi::Tensor>,
}

impl Writer<'_> {
    fn values(&mut self, values: &[Value]) -> Option<List<usize>> {
        for &value in values {
            if *self.numbers.entry(value).or_insert(self.types.len()) == self.types.len() {
                self.types.push(self.arena.tensor(self.module.tensor_type(value)?, ptr::null()));
            }
        }
        Some(self.arena.list(values.iter().map(|value| self.numbers[value]).collect()))
    }

    fn region(
        &mut self,
        arguments: &[Value],
        ops: &[Operation],
        returned: &[Value],
    ) -> Option<*const abi::Region> {
        let (size, arguments) = (size_of::<abi::Region>(), self.values(arguments)?);
        let ops = ops.iter().map(|op| self.op(op)).collect::<Option<_>>()?;
        let (ops, returned) = (self.arena.list(ops), self.values(returned)?);
        Some(self.arena.pointer(abi::Region { size, arguments, ops, returned }))
    }

    fn op(&mut self, op: &Operation) -> Option<*const abi::Op> {
        let (mut attributes, mut constant) = (op.attributes.clone(), ptr::null());
        if let Some(data) = op.attribute("value").and_then(|value| value.as_dense()) {
            attributes.remove("value");
            let data = data.splat_value().map_or_else(|| data.to_tensor(), Tensor::scalar);
            let data = self.arena.keep(data);
            constant = self.arena.tensor(data.ty(), data.bytes().as_ptr());
        }
        let regions = op.regions.iter();
        let regions =
            regions.map(|it| self.region(&it.arguments, it.without_terminator(), it.returned()));
        let regions = regions.collect::<Option<_>>()?;
        let view = abi::Op {
            size: size_of::<abi::Op>(),
            name: self.arena.text(op.name.as_str().as_bytes()),
            operands: self.values(&op.operands)?,
            results: self.values(&op.results)?,
            attributes: self.arena.text(attributes.to_string().as_bytes()),
            constant,
            regions: self.arena.list(regions),
        };
        Some(self.arena.pointer(view))
    }
}
