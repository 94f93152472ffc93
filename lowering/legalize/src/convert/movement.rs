//! Ops that move elements to places that their attributes give.

use runnel_core::{OpError, Operation, Value};
use runnel_tensor::ElementType::I32;
use runnel_tensor::Scalar;

use super::{Converter, Lowered, size};
use crate::emit::Emitter;
use crate::forms::bits::reinterpret;
use crate::forms::movement::{self, Spread};

impl Converter<'_> {
    /// `form` on each part of the first operand, given that part's number and the result's shape.
    pub(super) fn each_part(
        &mut self,
        op: &Operation,
        mut form: impl FnMut(&mut Emitter, Value, usize, &[usize]) -> Value,
    ) -> Lowered {
        let shape = self.result_shape(op)?;
        let parts = self.operand(op, 0).into_iter().enumerate();
        Ok(parts.map(|(number, part)| form(&mut self.emitter, part, number, &shape)).collect())
    }

    pub(super) fn iota(&mut self, op: &Operation) -> Lowered {
        let ty = self.tensor_type(op.results[0])?;
        let (real, dimension) = (ty.element.real(), size(op, "iota_dimension"));
        let mut parts = vec![movement::iota(&mut self.emitter, real, &ty.shape, dimension)];
        if ty.element.is_complex() {
            parts.push(movement::splat(&mut self.emitter, Scalar::zero(real), &ty.shape));
        }
        Ok(parts)
    }

    pub(super) fn broadcast_in_dim(&mut self, op: &Operation) -> Lowered {
        let dimensions = op.sizes("broadcast_dimensions");
        self.each_part(op, |emitter, x, _, shape| {
            movement::broadcast(emitter, x, &dimensions, shape)
        })
    }

    /// A broadcast whose new dimensions all come first.
    pub(super) fn broadcast(&mut self, op: &Operation) -> Lowered {
        self.each_part(op, |emitter, x, _, shape| {
            let dimensions: Vec<usize> =
                (shape.len() - emitter.shape(x).len()..shape.len()).collect();
            movement::broadcast(emitter, x, &dimensions, shape)
        })
    }

    pub(super) fn transpose(&mut self, op: &Operation) -> Lowered {
        let permutation = op.sizes("permutation");
        self.each_part(op, |emitter, x, _, _| movement::transpose(emitter, x, &permutation))
    }

    pub(super) fn reshape(&mut self, op: &Operation) -> Lowered {
        let (from, to) = (self.tensor_type(op.operands[0])?, self.tensor_type(op.results[0])?);
        if from.element_count() != to.element_count() {
            return Err(format!("cannot make {to} of the elements of {from}").into());
        }
        self.each_part(op, |emitter, x, _, shape| movement::reshape(emitter, x, shape))
    }

    pub(super) fn slice(&mut self, op: &Operation) -> Lowered {
        let (starts, strides) = (op.integers("start_indices"), op.integers("strides"));
        self.each_part(op, |emitter, x, _, shape| {
            movement::slice(emitter, x, &starts, &strides, shape)
        })
    }

    pub(super) fn reverse(&mut self, op: &Operation) -> Lowered {
        let dimensions = op.sizes("dimensions");
        self.each_part(op, |emitter, x, _, _| movement::reverse(emitter, x, &dimensions))
    }

    pub(super) fn pad(&mut self, op: &Operation) -> Lowered {
        self.pad_with(
            op,
            &fixed_spreads(&op.integers("edge_padding_low"), &op.integers("interior_padding")),
        )
    }

    pub(super) fn dynamic_pad(&mut self, op: &Operation) -> Lowered {
        let (lows, gaps) = (self.real_operand(op, 2)?, self.real_operand(op, 4)?);
        self.pad_with(op, &vec![Spread::Variable { lows, gaps }; self.result_shape(op)?.len()])
    }

    fn pad_with(&mut self, op: &Operation, spreads: &[Spread]) -> Lowered {
        let filler = self.operand(op, 1);
        self.each_part(op, |emitter, x, part, shape| {
            movement::pad(emitter, x, filler[part], spreads, shape)
        })
    }

    pub(super) fn concatenate(&mut self, op: &Operation) -> Lowered {
        let operands: Vec<Vec<Value>> =
            (0..op.operands.len()).map(|k| self.operand(op, k)).collect();
        self.each_part(op, |emitter, _, part, shape| {
            let pieces: Vec<Value> = operands.iter().map(|parts| parts[part]).collect();
            movement::concatenate(emitter, &pieces, size(op, "dimension"), shape)
        })
    }

    pub(super) fn bitcast_convert(&mut self, op: &Operation) -> Lowered {
        let (parts, ty) = (self.operand(op, 0), self.tensor_type(op.results[0])?);
        Ok(reinterpret(&mut self.emitter, &parts, &ty))
    }

    pub(super) fn dimension_size(&mut self, op: &Operation) -> Lowered {
        let size = self.tensor_type(op.operands[0])?.shape[size(op, "dimension")];
        let size = i32::try_from(size).map_err(|_| OpError::from("has a size that is no i32"))?;
        Ok(vec![movement::splat(&mut self.emitter, Scalar::from_int(I32, size.into()), &[])])
    }
}

fn fixed_spreads(lows: &[i64], gaps: &[i64]) -> Vec<Spread> {
    let spread = |(&low, gap): (&i64, &i64)| Spread::Fixed { low, step: gap.saturating_add(1) };
    lows.iter().zip(gaps).map(spread).collect()
}
