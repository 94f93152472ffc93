//! Trying a rule on random inputs, with the interpreter's arithmetic.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel_core::{Diagnostic, Location};
use runnel_ein::{FloatMode, Formula, Graph, Node, Var};
use runnel_tensor::ElementType::{self, F32, F64};
use runnel_tensor::{Indices, Scalar, Tensor, TensorType};

use super::{Pattern, Rule};

const ROUNDS: usize = 12;
/// The most points of all the dimensions together in one trial.
const MOST_POINTS: f64 = 4096.0;

/// Where the inputs of a trial come from. The first give the most readable counterexamples.
#[derive(Clone, Copy, PartialEq)]
enum Inputs {
    Whole,
    Signed,
    Positive,
    /// Large enough for `exp` to overflow, and to pass every number in the rule.
    Large,
    /// Close together and far from zero, so that differences cancel.
    Clustered,
    /// Zeros, infinities and NaNs.
    Special,
}

/// Refuses a rule that is false, or that needs a freer float mode than it states.
pub fn validate(rule: &Rule) -> Result<(), Diagnostic> {
    let error =
        |what: &str| Diagnostic::new(&rule.location, format!("the rule '{}' {what}", rule.name));
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut compared = false;
    let mut too_bold = None;
    for round in 0..ROUNDS {
        let extents = choose_extents(rule, round, &mut random);
        use Inputs::*;
        for inputs in [Whole, Signed, Positive, Large, Clustered, Special] {
            let trial = Trial::new(rule, &extents, inputs, &mut random);
            if inputs != Special {
                compared |= trial.wide[0].iter().any(|value| value.is_finite());
                if let Some(at) = trial.falsehood() {
                    return Err(trial.explain(error("is false"), at, &trial.wide));
                }
            }
            too_bold = too_bold.or_else(|| {
                let (what, at) = trial.excess(inputs)?;
                Some(trial.explain(error(what), at, &trial.narrow))
            });
        }
    }
    let dropped = (0..rule.tensors.len()).find(|&tensor| rule.right.uses(tensor) == 0);
    match (dropped, too_bold) {
        _ if !compared => Err(error("cannot be checked: its left side was never a finite number")),
        (Some(tensor), _) if rule.mode < FloatMode::Fast => {
            let name = &rule.tensors[tensor].name;
            Err(error(&format!("needs fast: it drops '{name}', and with it any NaN there")))
        }
        (_, Some(error)) => Err(error),
        _ => Ok(()),
    }
}

/// An extent for each dimension, which meets the conditions if extents that small can. If none
/// can, the rule has to hold without them.
fn choose_extents(rule: &Rule, round: usize, random: &mut ChaCha8Rng) -> Vec<usize> {
    let sides = rule.conditions.iter().flat_map(|condition| [&condition.0, &condition.2]);
    let bounds: Vec<f64> =
        sides.flat_map(numbers).filter(|it| (1.0..MOST_POINTS).contains(it)).collect();
    let is_used = |dimension: usize| rule.indices.iter().any(|index| index.dimension == dimension);
    let mut draw = |attempt: usize| -> Vec<usize> {
        let mut points = 1.0;
        let mut extent = |dimension: usize| {
            let mut extent = random.random_range(1..=(2 + round / 3 + attempt / 20));
            if attempt > 0 && !bounds.is_empty() && random.random_bool(0.5) {
                let bound = bounds[random.random_range(0..bounds.len())] as usize;
                extent = (bound + random.random_range(0..4) - 1).max(1);
            }
            let indices = rule.indices.iter().filter(|index| index.dimension == dimension);
            let names: Vec<&str> = indices.map(|index| index.name.as_str()).collect();
            let distinct = (0..names.len()).filter(|&it| !names[..it].contains(&names[it])).count();
            let grown = points * (extent as f64).powi(distinct as i32);
            if !is_used(dimension) || grown > MOST_POINTS {
                return 1;
            }
            points = grown;
            extent
        };
        (0..rule.indices.len()).map(&mut extent).collect()
    };
    let fallback = draw(0);
    let is_allowed = |extents: &Vec<usize>| rule.allows(&|dimension| extents[dimension] as f64);
    (0..200).map(draw).find(is_allowed).unwrap_or(fallback)
}

fn numbers(pattern: &Pattern) -> Vec<f64> {
    let number =
        |part: &Pattern| if let Pattern::Number(number) = *part { Some(number) } else { None };
    pattern.parts().into_iter().filter_map(number).collect()
}

/// Both sides of a rule on one set of inputs.
struct Trial<'a> {
    rule: &'a Rule,
    extents: &'a [usize],
    inputs: Vec<Tensor>,
    /// Every element of the left side and of the right, in `f64`.
    wide: [Vec<f64>; 2],
    /// The same in `f32`.
    narrow: [Vec<f64>; 2],
}

impl<'a> Trial<'a> {
    fn new(rule: &'a Rule, extents: &'a [usize], inputs: Inputs, random: &mut ChaCha8Rng) -> Self {
        let constants = [numbers(&rule.left), numbers(&rule.right)].concat();
        let large =
            constants.iter().fold(120.0, |large: f64, it| large.max(2.0 * it.abs())).min(1e30);
        let mut draw = || match inputs {
            Inputs::Whole => f64::from(random.random_range(-3..=3)),
            Inputs::Signed => random.random_range(-2.0..2.0),
            Inputs::Positive => random.random_range(0.05..1.0),
            Inputs::Large => random.random_range(-large..large),
            Inputs::Clustered => random.random_range(1e4..1e4 + 2.0),
            Inputs::Special => [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]
                [random.random_range(0..7)],
        };
        let inputs = rule.tensors.iter().map(|tensor| {
            let shape: Vec<usize> = tensor.dimensions.iter().map(|&it| extents[it]).collect();
            Tensor::from_fn(TensorType::new(F32, shape), |_| Scalar::from_f64(F32, draw()))
        });
        let inputs = inputs.collect();
        let mut trial =
            Self { rule, extents, inputs, wide: Default::default(), narrow: Default::default() };
        (trial.wide, trial.narrow) = (trial.evaluate(F64), trial.evaluate(F32));
        trial
    }

    fn free_indices(&self) -> impl Iterator<Item = usize> {
        (0..self.rule.indices.len()).filter(|&index| self.rule.indices[index].is_free)
    }

    fn extent(&self, index: usize) -> usize {
        self.extents[self.rule.indices[index].dimension]
    }

    fn shape(&self) -> Vec<usize> {
        self.free_indices().map(|index| self.extent(index)).collect()
    }

    fn evaluate(&self, ty: ElementType) -> [Vec<f64>; 2] {
        let formula = Formula::define(&self.shape(), |graph, axes| {
            let bound = |index| graph.var(Var::reduced(index, self.extent(index)));
            let mut indices: Vec<Node> = (0..self.rule.indices.len()).map(bound).collect();
            self.free_indices().zip(axes).for_each(|(index, &axis)| indices[index] = axis);
            [&self.rule.left, &self.rule.right]
                .map(|side| self.build(graph, ty, &indices, side))
                .into()
        });
        let convert = |it: &Tensor| {
            Tensor::from_fn(TensorType::new(ty, &*it.ty().shape), |at| it.get(at).convert(ty))
        };
        let inputs: Vec<Tensor> = self.inputs.iter().map(convert).collect();
        let mut sides = [0; 2].map(|_| Tensor::zeros(TensorType::new(ty, self.shape())));
        formula.evaluate(&inputs.iter().collect::<Vec<_>>(), &mut sides, false);
        sides.map(|side| side.elements().map(Scalar::to_f64).collect())
    }

    fn build(
        &self,
        graph: &mut Graph,
        ty: ElementType,
        indices: &[Node],
        pattern: &Pattern,
    ) -> Node {
        match pattern {
            &Pattern::Number(number) => graph.float(ty, number),
            &Pattern::Size(dimension) => graph.float(ty, self.extents[dimension] as f64),
            Pattern::Tensor(tensor, subscripts) => graph.operand(
                *tensor,
                ty,
                &subscripts.iter().map(|&it| indices[it]).collect::<Vec<_>>(),
            ),
            Pattern::Compound(operator, bound, operands) => {
                let vars: Vec<Var> =
                    bound.iter().map(|&it| Var::reduced(it, self.extent(it))).collect();
                let operands: Vec<Node> =
                    operands.iter().map(|it| self.build(graph, ty, indices, it)).collect();
                operator.build(graph, &vars, &operands)
            }
        }
    }

    /// How far an element of a side is off in `f32`.
    fn rounding(&self, side: usize, at: usize) -> f64 {
        (self.narrow[side][at] - self.wide[side][at]).abs()
    }

    /// An element at which the sides differ by more than rounding explains.
    fn falsehood(&self) -> Option<usize> {
        let largest = self.inputs.iter().flat_map(Tensor::elements).map(|it| it.to_f64().abs());
        let is_modest = largest.fold(0.0, f64::max) <= 3.0;
        (0..self.wide[0].len()).find(|&at| {
            let (left, right) = (self.wide[0][at], self.wide[1][at]);
            let rounding = self.rounding(0, at) + self.rounding(1, at);
            let tolerance = 1e-9 * (1.0 + left.abs()) + 1e-4 * rounding;
            // With large inputs, a side that is not finite may only have overflowed.
            left.is_finite()
                && ((left - right).abs() > tolerance || is_modest && !right.is_finite())
        })
    }

    /// What the rule does that its mode forbids, and an element that shows it.
    fn excess(&self, inputs: Inputs) -> Option<(&'static str, usize)> {
        let mut elements = 0..self.wide[0].len();
        let [left, right] = &self.narrow;
        match self.rule.mode {
            FloatMode::Strict => {
                let differ =
                    |x: f64, y: f64| x.to_bits() != y.to_bits() && !(x.is_nan() && y.is_nan());
                let at = elements.find(|&at| differ(left[at], right[at]))?;
                Some(("is not strict: its sides differ in f32", at))
            }
            FloatMode::Reassociate if inputs == Inputs::Large => {
                let at = elements.find(|&at| left[at].is_finite() && !right[at].is_finite())?;
                Some(("needs fast: only its right side overflows in f32", at))
            }
            // A lower complexity is worth a cancellation that moves to larger numbers.
            FloatMode::Reassociate if inputs == Inputs::Clustered && !self.rule.must_simplify => {
                let usual = |at: usize| self.rounding(0, at) + 1e-5 * (1.0 + left[at].abs());
                let bound = 100.0 * elements.clone().map(usual).fold(0.0, f64::max);
                let at =
                    elements.find(|&at| left[at].is_finite() && self.rounding(1, at) > bound)?;
                Some(("needs fast: its right side cancels in f32", at))
            }
            _ => None,
        }
    }

    fn explain(&self, error: Diagnostic, at: usize, sides: &[Vec<f64>; 2]) -> Diagnostic {
        let inputs = self.rule.tensors.iter().zip(&self.inputs);
        let mut facts: Vec<String> = inputs
            .map(|(tensor, data)| format!("{} = {}", tensor.name, show(data, 0, 0)))
            .collect();
        let point = Indices::new(&self.shape()).nth(at).unwrap_or_default();
        let names = self.free_indices().map(|index| &self.rule.indices[index].name);
        facts.extend(names.zip(point).map(|(name, value)| format!("{name} = {value}")));
        let [left, right] = [sides[0][at], sides[1][at]];
        error.with_note(&Location::unknown(), format!("take {}", facts.join(", "))).with_note(
            &Location::unknown(),
            format!("the left side is {left:?}, and the right side is {right:?}"),
        )
    }
}

/// The part of a tensor that starts at `offset` and spans its dimensions from `axis` on.
fn show(tensor: &Tensor, axis: usize, offset: usize) -> String {
    const MOST_SHOWN: usize = 8;
    let Some(&extent) = tensor.ty().shape.get(axis) else { return tensor.get(offset).to_string() };
    let stride = tensor.ty().strides()[axis];
    let mut parts: Vec<String> = (0..extent.min(MOST_SHOWN))
        .map(|at| show(tensor, axis + 1, offset + at * stride))
        .collect();
    parts.extend((extent > MOST_SHOWN).then(|| "...".to_owned()));
    format!("[{}]", parts.join(", "))
}
