//! How a value of the source is held: a list of real tensors, its parts.
//!
//! A complex tensor has two parts, a tuple has those of its members, and a token has none. Only
//! signatures, library calls and checks see a complex tensor whole.

use runnel_core::{DenseElements, OpError, Operation, Type, Value};
use runnel_tensor::{Scalar, Tensor, TensorType};

use super::{Converter, Lowered, size};
use crate::forms::movement::{choose, view};

/// The tensors in a type.
fn leaves(ty: &Type) -> Result<Vec<TensorType>, OpError> {
    match ty {
        Type::Tensor(ty) if isize::try_from(ty.bytes()).is_ok() => Ok(vec![ty.clone()]),
        Type::Tensor(_) => Err(format!("cannot be compiled: {ty} is too large to address").into()),
        Type::Token => Ok(Vec::new()),
        Type::Tuple(types) => Ok(types.iter().map(leaves).collect::<Result<Vec<_>, _>>()?.concat()),
        Type::Dynamic(_) => Err(format!("cannot be compiled: the shape of {ty} is unknown").into()),
        _ => Err(format!("cannot be compiled with a value of type {ty}").into()),
    }
}

/// The types of the parts of a value of type `ty`.
pub(super) fn part_types(ty: &Type) -> Result<Vec<TensorType>, OpError> {
    let parts = |leaf: TensorType| {
        let count = part_count(&leaf);
        std::iter::repeat_n(TensorType::new(leaf.element.real(), leaf.shape), count)
    };
    Ok(leaves(ty)?.into_iter().flat_map(parts).collect())
}

fn part_count(ty: &TensorType) -> usize {
    if ty.element.is_complex() { 2 } else { 1 }
}

/// The real type with the bytes of a complex one.
fn interleaved(ty: &TensorType) -> TensorType {
    TensorType::new(ty.element.real(), [&ty.shape[..], &[2]].concat())
}

impl Converter<'_> {
    /// An argument for each tensor in `arguments`. A plain tensor keeps its value, and so its name.
    pub(super) fn flattened_arguments(&mut self, arguments: &[Value]) -> Lowered {
        let mut flattened = Vec::new();
        for &argument in arguments {
            let leaves = leaves(self.source_type(argument))?;
            match self.source_type(argument) {
                Type::Tensor(_) => flattened.push(argument),
                _ => flattened.extend(self.emitter.fresh(&leaves)),
            }
        }
        Ok(flattened)
    }

    /// The parts of each of some whole tensors.
    pub(super) fn split_all(&mut self, tensors: &[Value]) -> Vec<Value> {
        tensors.iter().flat_map(|&tensor| self.split(tensor)).collect()
    }

    fn split(&mut self, tensor: Value) -> Vec<Value> {
        let ty = self.emitter.ty(tensor);
        if !ty.element.is_complex() {
            return vec![tensor];
        }
        let pairs = self.emitter.bitcast(tensor, interleaved(&ty));
        let parts = [0, 1].map(|part| {
            view(&mut self.emitter, pairs, &ty.shape, |graph, at| {
                [at, &[graph.index(part)]].concat()
            })
        });
        if !ty.shape.contains(&0) {
            self.joined.insert(parts, tensor);
        }
        parts.to_vec()
    }

    /// The whole tensors in the source's `values`, from their `parts`.
    pub(super) fn join_all(&mut self, values: &[Value], mut parts: &[Value]) -> Lowered {
        let mut tensors = Vec::new();
        for &value in values {
            for leaf in leaves(self.source_type(value))? {
                let own = parts.split_off(..part_count(&leaf)).ok_or("has too few values")?;
                tensors.push(self.join(own, leaf));
            }
        }
        Ok(tensors)
    }

    /// The whole tensor that each operand is.
    pub(super) fn joined_operands(&mut self, op: &Operation) -> Lowered {
        self.join_all(&op.operands, &self.flat(&op.operands))
    }

    fn join(&mut self, parts: &[Value], ty: TensorType) -> Value {
        let &[real, imaginary] = parts else { return parts[0] };
        if let Some(&whole) = self.joined.get(&[real, imaginary]) {
            return whole;
        }
        let pairs = self.emitter.define_one(&interleaved(&ty).shape, |sketch, at| {
            let options = sketch.read_each(parts, &at[..ty.rank()]);
            choose(sketch, at[ty.rank()], &options)
        });
        self.emitter.bitcast(pairs, ty)
    }

    pub(super) fn constant(&mut self, op: &Operation) -> Lowered {
        let data = op.attribute("value").and_then(|it| it.as_dense()).ok_or("needs dense data")?;
        if !data.ty().element.is_complex() {
            return Ok(vec![self.emitter.constant(data)]);
        }
        let ty = TensorType::new(data.ty().element.real(), &*data.ty().shape);
        let real: fn(Scalar) -> Scalar = |value| Scalar::from_bits(value.ty().real(), value.bits());
        let part = |take: fn(Scalar) -> Scalar| match data.splat_value() {
            Some(value) => DenseElements::splat(ty.clone(), take(value)),
            None => Tensor::from_fn(ty.clone(), |position| take(data.get(position))).into(),
        };
        Ok([real, Scalar::imaginary].map(|take| self.emitter.constant(&part(take))).to_vec())
    }

    pub(super) fn tuple_element(&mut self, op: &Operation) -> Lowered {
        let Type::Tuple(members) = self.source_type(op.operands[0]) else {
            return Err("needs a tuple".into());
        };
        let earlier = members.iter().take(size(op, "index")).map(part_types);
        let skipped = earlier.collect::<Result<Vec<_>, _>>()?.concat().len();
        Ok(self.operand(op, 0).split_off(skipped))
    }
}
