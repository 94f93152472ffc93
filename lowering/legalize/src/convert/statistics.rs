//! Batch normalisation and random numbers.

use runnel_core::{OpError, Operation, Value};
use runnel_stablehlo::StableHlo;
use runnel_tensor::ElementType::U64;
use runnel_tensor::Scalar;

use super::{Converter, Lowered, enum_case, size};
use crate::forms::batch_norm::BatchNorm;
use crate::forms::movement::splat;
use crate::forms::random::{self, Algorithm, Distribution, Stream};

impl<'m> Converter<'m> {
    pub(super) fn batch_norm_inference(&mut self, op: &Operation) -> Lowered {
        let (mut norm, parameters) = self.batch_norm(op)?;
        Ok(vec![norm.inference(parameters)])
    }

    pub(super) fn batch_norm_training(&mut self, op: &Operation) -> Lowered {
        let (mut norm, [scale, offset]) = self.batch_norm(op)?;
        Ok(norm.training(scale, offset))
    }

    pub(super) fn batch_norm_gradient(&mut self, op: &Operation) -> Lowered {
        let (mut norm, parameters) = self.batch_norm(op)?;
        Ok(norm.gradient(parameters))
    }

    /// The normalisation of the first operand, and the other operands.
    fn batch_norm<const N: usize>(
        &mut self,
        op: &Operation,
    ) -> Result<(BatchNorm<'_, 'm>, [Value; N]), OpError> {
        let others = self.flat(&op.operands[1..]).try_into().map_err(|_| "needs real tensors")?;
        let (operand, feature) = (self.real_operand(op, 0)?, size(op, "feature_index"));
        let epsilon = op.attribute("epsilon").and_then(|it| it.as_float()).unwrap_or(0.0);
        Ok((
            BatchNorm { emitter: &mut self.emitter, operand, feature, epsilon, mode: self.mode },
            others,
        ))
    }

    pub(super) fn random_bits(&mut self, op: &Operation) -> Lowered {
        let algorithm = match enum_case(op, "rng_algorithm", "rng_algorithm") {
            Some("THREE_FRY") => Algorithm::ThreeFry,
            _ => Algorithm::Philox,
        };
        let (state, ty) = (self.real_operand(op, 0)?, self.tensor_type(op.results[1])?);
        let state_type = self.emitter.ty(state);
        let is_state =
            matches!(state_type.shape[..], [2 | 3]) && state_type.element.real().bits() == 64;
        if !is_state || ty.element.is_complex() {
            return Err(format!("cannot make {ty} from a state of type {state_type}").into());
        }
        Ok(random::random_bits(&mut self.emitter, algorithm, state, &ty))
    }

    pub(super) fn random(&mut self, op: &Operation) -> Lowered {
        let distribution = match enum_case(op, "rng_distribution", "rng_distribution") {
            Some("NORMAL") => Distribution::Normal,
            _ => Distribution::Uniform,
        };
        let parameters = [self.real_operand(op, 0)?, self.real_operand(op, 1)?];
        let shape = self.result_shape(op)?;
        self.random_ops += 1;
        let stream = Stream { op: self.random_ops, turn: self.turn.ok_or("has no state")? };
        Ok(vec![random::sample(&mut self.emitter, distribution, parameters, stream, &shape)])
    }

    /// The turn outside every loop, if any op needs one.
    pub(super) fn first_turn(&mut self) -> Option<Value> {
        let mut needed = false;
        for function in self.functions.values() {
            function.body().walk(&mut |op| needed |= op.is(StableHlo::Rng));
        }
        needed.then(|| splat(&mut self.emitter, Scalar::zero(U64), &[]))
    }
}
