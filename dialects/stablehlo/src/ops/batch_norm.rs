//! Batch normalisation, computed in `f64`.

use runnel_core::{
    Attribute, Datum, Evaluation, Interpreter, OpError, OpView, Operation, Type, ensure,
};
use runnel_tensor::{Scalar, Tensor, TensorType};

use super::tensors;
use crate::StableHlo;
use crate::types::{FLOAT, Inferred, Ranked, common_shape, dimension, same_elements, shapes_agree};

pub fn batch_norm_type(op: OpView<'_>) -> Inferred {
    let mut types = Ranked::all(&op.operand_types())?;
    same_elements(&types, "C2")?;
    let operand = types.remove(0).holding(FLOAT)?;
    if op.is(StableHlo::BatchNormGrad) {
        common_shape(&[operand.clone(), types.remove(3)], "C3")?;
    }
    let features = vec![operand.shape[dimension(op, "feature_index", operand.rank(), "C1")?]];
    for ty in &types {
        ensure!(shapes_agree(&ty.shape, &features), "needs one item for each feature in {ty}");
    }
    let mut results = vec![Type::ranked(operand.element, features); op.results.len()];
    results[0] = op.operand_type(0).clone();
    Ok(results)
}

/// The operands as numbers, and how the first is split into features.
struct Batch {
    ty: TensorType,
    operands: Vec<Vec<f64>>,
    features: usize,
    stride: usize,
    epsilon: f64,
}

impl Batch {
    fn new(op: &Operation, operands: &[Datum]) -> Result<Self, OpError> {
        let ty = operands[0].tensor()?.ty().clone();
        let along = op.integer("feature_index").unwrap_or(0) as usize;
        let numbers = |tensor: &Tensor| tensor.elements().map(Scalar::to_f64).collect();
        Ok(Self {
            operands: tensors(operands)?.into_iter().map(numbers).collect(),
            features: ty.shape[along],
            stride: ty.strides()[along],
            epsilon: op.attribute("epsilon").and_then(Attribute::as_float).unwrap_or(0.0),
            ty,
        })
    }

    fn feature(&self, position: usize) -> usize {
        position / self.stride % self.features
    }

    fn count(&self) -> f64 {
        self.ty.element_count() as f64 / self.features as f64
    }

    /// For each feature, the sum of `term(position, feature)` over its elements.
    fn sums(&self, term: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.features];
        (0..self.ty.element_count())
            .for_each(|i| sums[self.feature(i)] += term(i, self.feature(i)));
        sums
    }

    fn whole(&self, element: impl Fn(usize, usize) -> f64) -> Datum {
        let element = |i| Scalar::from_f64(self.ty.element, element(i, self.feature(i)));
        Tensor::from_fn(self.ty.clone(), element).into()
    }

    fn per_feature(&self, values: &[f64]) -> Datum {
        let ty = TensorType::new(self.ty.element, [self.features]);
        Tensor::from_fn(ty, |f| Scalar::from_f64(self.ty.element, values[f])).into()
    }

    fn normalised(&self, mean: &[f64], variance: &[f64]) -> Datum {
        let [x, scale, offset] = [0, 1, 2].map(|i| &self.operands[i]);
        self.whole(|i, f| {
            (x[i] - mean[f]) / (variance[f] + self.epsilon).sqrt() * scale[f] + offset[f]
        })
    }
}

pub fn inference(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let batch = Batch::new(op, x)?;
    Ok(vec![batch.normalised(&batch.operands[3], &batch.operands[4])])
}

pub fn training(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let batch = Batch::new(op, x)?;
    let x = &batch.operands[0];
    let mean = batch.sums(|i, _| x[i] / batch.count());
    let variance = batch.sums(|i, f| (x[i] - mean[f]).powi(2) / batch.count());
    Ok(vec![
        batch.normalised(&mean, &variance),
        batch.per_feature(&mean),
        batch.per_feature(&variance),
    ])
}

pub fn gradient(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let batch = Batch::new(op, x)?;
    let [x, scale, mean, variance, incoming] = [0, 1, 2, 3, 4].map(|i| &batch.operands[i]);
    let deviation = |f: usize| (variance[f] + batch.epsilon).sqrt();
    let normalised = |i: usize, f: usize| (x[i] - mean[f]) / deviation(f);
    let of_offset = batch.sums(|i, _| incoming[i]);
    let of_scale = batch.sums(|i, f| incoming[i] * normalised(i, f));
    let of_operand = batch.whole(|i, f| {
        let shared = (of_offset[f] + normalised(i, f) * of_scale[f]) / batch.count();
        scale[f] / deviation(f) * (incoming[i] - shared)
    });
    Ok(vec![of_operand, batch.per_feature(&of_scale), batch.per_feature(&of_offset)])
}
