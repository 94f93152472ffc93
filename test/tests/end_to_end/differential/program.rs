//! Random well-typed programs.
//!
//! A program is a list of seeds, each of which makes one step from the values before it. Any part
//! of the list makes a program too, which is what shrinking relies on.

use std::fmt::{Display, Write};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel::tensor::ElementType::{self, *};
use runnel::tensor::{Scalar, Tensor, TensorType};

use super::bound::Bound;
use super::{contraction, control, elementwise, indexing, movement, reduction};

/// The most elements of a tensor, and the most terms of an op, that the interpreter is given.
pub const MOST_ELEMENTS: usize = 40_000;

/// Makes a value, or gives up if the values that it picked do not suit it.
pub type Step = fn(&mut Builder) -> Option<Value>;

const STEPS: &[&[Step]] = &[
    elementwise::STEPS,
    movement::STEPS,
    reduction::STEPS,
    contraction::STEPS,
    indexing::STEPS,
    control::STEPS,
];

/// All that decides a program.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The sizes that dimensions are drawn from. There are few, so that shapes often match.
    pub sizes: Vec<usize>,
    /// The element types of the inputs.
    pub types: Vec<ElementType>,
    pub steps: Vec<u64>,
}

impl Recipe {
    pub fn random(rng: &mut ChaCha8Rng) -> Self {
        let size = |rng: &mut ChaCha8Rng| match rng.random_range(0..40) {
            0 => 0,
            1..16 => rng.random_range(1..6),
            16..26 => rng.random_range(6..40),
            26..31 => 1 << rng.random_range(3..8),
            31..37 => rng.random_range(40..200),
            _ => rng.random_range(200..9000),
        };
        let rare = [F64, F64, F16, BF16, I32, I32, I64, I16, I8, U8, U16, U32, U64, I4, U4, Bool];
        let ty = |rng: &mut ChaCha8Rng| rare.get(rng.random_range(0..32)).copied().unwrap_or(F32);
        Self {
            sizes: (0..rng.random_range(2..5)).map(|_| size(rng)).collect(),
            types: (0..rng.random_range(1..3)).map(|_| ty(rng)).collect(),
            steps: (0..rng.random_range(2..24)).map(|_| rng.random()).collect(),
        }
    }

    /// The recipes that are a little simpler.
    pub fn simpler(&self) -> Vec<Self> {
        let mut simpler = Vec::new();
        for step in (0..self.steps.len()).rev() {
            let mut steps = self.steps.clone();
            steps.remove(step);
            simpler.push(Self { steps, ..self.clone() });
        }
        for (position, &size) in self.sizes.iter().enumerate().filter(|(_, size)| **size > 1) {
            let mut sizes = self.sizes.clone();
            sizes[position] = size / 2;
            simpler.push(Self { sizes, ..self.clone() });
        }
        simpler
    }

    pub fn build(&self) -> Program {
        let mut builder = Builder {
            rng: ChaCha8Rng::seed_from_u64(0),
            recipe: self.clone(),
            pool: Vec::new(),
            inputs: Vec::new(),
            text: String::new(),
            names: 0,
            largest: 0,
            depth: 0,
        };
        let mut results: Vec<Value> = Vec::new();
        for &seed in &self.steps {
            builder.rng = ChaCha8Rng::seed_from_u64(seed);
            let start = builder.text.len();
            let Some(value) = builder.step() else { continue };
            // Most values that are used are not results as well, so that they can be fused away.
            let text = builder.text.split_off(start);
            results.retain(|old| !text.contains(&old.name) || builder.chance(0.1));
            builder.text += &text;
            results.push(value);
        }
        let declare = |(k, input): (usize, &Tensor)| format!("%in{k}_: {}", input.ty());
        let arguments = list(builder.inputs.iter().enumerate().map(declare));
        let signature = format!("({arguments}) -> ({})", list(results.iter().map(|it| &it.ty)));
        let end = terminator("func.return", &results);
        let text = format!("func.func @main{signature} {{\n{}{end}}}\n", builder.text);
        let tolerance = |it: &Value| if it.is_exact() { 0.0 } else { it.bound.error };
        Program {
            text,
            inputs: builder.inputs,
            tolerances: results.iter().map(tolerance).collect(),
        }
    }
}

pub struct Program {
    pub text: String,
    pub inputs: Vec<Tensor>,
    /// How far each result may be from its exact value.
    pub tolerances: Vec<f64>,
}

/// A value of the program. No name starts with another.
#[derive(Clone, Debug)]
pub struct Value {
    pub name: String,
    pub ty: TensorType,
    pub bound: Bound,
}

impl Value {
    pub fn element(&self) -> ElementType {
        self.ty.element
    }

    pub fn shape(&self) -> Vec<usize> {
        self.ty.shape.clone()
    }

    pub fn with_shape(&self, shape: impl Into<Vec<usize>>) -> TensorType {
        TensorType::new(self.element(), shape)
    }

    /// Whether every back end must give the same value, so that it is safe to branch on.
    pub fn is_exact(&self) -> bool {
        !self.element().is_float() || self.bound.error == 0.0
    }

    pub fn bounded(self, bound: Bound) -> Self {
        Self { bound, ..self }
    }
}

pub struct Builder {
    pub rng: ChaCha8Rng,
    recipe: Recipe,
    /// The values that steps can use.
    pub pool: Vec<Value>,
    pub inputs: Vec<Tensor>,
    text: String,
    names: usize,
    /// The most elements of a tensor that the current step has made on its way.
    largest: usize,
    /// The number of regions that are open.
    pub depth: usize,
}

impl Builder {
    /// Adds a value to the pool, unless a few tries all fail.
    pub fn step(&mut self) -> Option<Value> {
        for _ in 0..8 {
            let (text, inputs, pool) = (self.text.len(), self.inputs.len(), self.pool.len());
            let family = self.one_of(&[0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5]);
            let step = self.one_of(STEPS[family]);
            let suits = |it: &Value| {
                it.ty.element_count() <= MOST_ELEMENTS && it.bound.is_telling(it.element())
            };
            let outer = std::mem::take(&mut self.largest);
            let value = step(self).filter(suits);
            // Reducing an empty tensor can give a huge one.
            let is_small = std::mem::replace(&mut self.largest, outer) <= 100 * MOST_ELEMENTS;
            if let Some(value) = value.filter(|_| is_small) {
                self.pool.push(value.clone());
                return Some(value);
            }
            self.text.truncate(text);
            self.inputs.truncate(inputs);
            self.pool.truncate(pool);
        }
        None
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// A number from `least` to `greatest`, both included.
    pub fn between(&mut self, least: usize, greatest: usize) -> usize {
        self.rng.random_range(least..=greatest)
    }

    pub fn one_of<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(&mut self.rng).expect("there are options").clone()
    }

    pub fn size(&mut self) -> usize {
        self.one_of(&self.recipe.sizes.clone())
    }

    /// One of the dimensions of `value`, if it has any.
    pub fn dimension(&mut self, value: &Value) -> Option<usize> {
        Some(self.between(0, value.ty.rank().checked_sub(1)?))
    }

    /// Some value, which is likelier the more recent it is.
    pub fn pick(&mut self) -> Option<Value> {
        if self.pool.is_empty() || self.chance(0.08) {
            let shape: Vec<usize> =
                (0..self.one_of(&[1, 2, 2, 2, 3, 4])).map(|_| self.size()).collect();
            let element = self.one_of(&self.recipe.types.clone());
            return self.input(TensorType::new(element, shape));
        }
        let reach = if self.chance(0.7) { self.one_of(&[1, 1, 3]) } else { self.pool.len() };
        let recent = self.pool[self.pool.len().saturating_sub(reach)..].to_vec();
        Some(self.one_of(&recent))
    }

    /// Some value of this type.
    pub fn pick_like(&mut self, ty: &TensorType) -> Option<Value> {
        // The interpreter stores even a broadcast whole.
        if ty.element_count() > 20 * MOST_ELEMENTS {
            return None;
        }
        let matching: Vec<Value> = self.pool.iter().filter(|it| it.ty == *ty).cloned().collect();
        if !matching.is_empty() && self.chance(0.7) {
            return Some(self.one_of(&matching));
        }
        if ty.rank() > 0 && self.chance(0.4) {
            let kept: Vec<usize> = (0..ty.rank()).filter(|_| self.chance(0.6)).collect();
            let shape: Vec<usize> = kept.iter().map(|&d| ty.shape[d]).collect();
            let smaller = self.pick_like(&TensorType::new(ty.element, shape))?;
            return Some(self.broadcast(&smaller, &kept, &ty.shape));
        }
        self.input(ty.clone())
    }

    /// A new argument: arbitrary numbers, a few with many ties, or those with special values too.
    pub fn input(&mut self, ty: TensorType) -> Option<Value> {
        let (element, kind) = (ty.element, self.between(0, 11));
        let specials = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0];
        let magnitude = if kind == 0 && element.is_float() { f64::INFINITY } else { 1.0 };
        let value = self.input_of(ty, |rng| match kind {
            0..6 if !element.is_float() => Scalar::from_int(element, rng.random_range(-1..4)),
            _ if !element.is_float() => Scalar::from_bits(element, rng.random()),
            0 if rng.random_bool(0.1) => {
                Scalar::from_f64(element, specials[rng.random_range(0..4)])
            }
            0..3 => Scalar::from_f64(element, f64::from(rng.random_range(-4..=4)) / 4.0),
            _ => Scalar::from_f64(element, rng.random_range(-1.0..1.0)),
        })?;
        self.pool.push(value.bounded(Bound::exact(magnitude)));
        self.pool.last().cloned()
    }

    /// A new argument with these elements, which only the caller uses.
    pub fn input_of(
        &mut self,
        ty: TensorType,
        mut element: impl FnMut(&mut ChaCha8Rng) -> Scalar,
    ) -> Option<Value> {
        if ty.element_count() > MOST_ELEMENTS {
            return None;
        }
        // A generator of its own keeps the later choices the same when a size shrinks.
        let mut rng = ChaCha8Rng::seed_from_u64(self.rng.random());
        self.inputs.push(Tensor::from_fn(ty.clone(), |_| element(&mut rng)));
        Some(Value { name: format!("%in{}_", self.inputs.len() - 1), ty, bound: Bound::exact(1.0) })
    }

    /// A new name.
    pub fn declare(&mut self, ty: TensorType, bound: Bound) -> Value {
        self.names += 1;
        self.largest = self.largest.max(ty.element_count());
        Value { name: format!("%v{}_", self.names), ty, bound }
    }

    /// An op in generic syntax. `details` are its regions and attributes. The results have the
    /// bound of the first operand.
    pub fn op_with_results(
        &mut self,
        name: &str,
        operands: &[&Value],
        details: &str,
        types: &[TensorType],
    ) -> Vec<Value> {
        let bound = operands.first().map_or(Bound::exact(1.0), |first| first.bound);
        let results: Vec<Value> = types.iter().map(|ty| self.declare(ty.clone(), bound)).collect();
        let dialect = if name.contains('.') { "" } else { "stablehlo." };
        writeln!(
            self.text,
            "  {} = \"{dialect}{name}\"({}) {details} : ({}) -> ({})",
            list(results.iter().map(|it| &it.name)),
            list(operands.iter().map(|it| &it.name)),
            list(operands.iter().map(|it| &it.ty)),
            list(types),
        )
        .expect("a string takes any text");
        results
    }

    pub fn op(&mut self, name: &str, operands: &[&Value], details: &str, ty: TensorType) -> Value {
        self.op_with_results(name, operands, details, &[ty]).remove(0)
    }

    /// An op whose result has the type of its last operand.
    pub fn apply(&mut self, name: &str, operands: &[&Value]) -> Value {
        self.op(name, operands, "", operands[operands.len() - 1].ty.clone())
    }

    /// The text of a region that returns what `body` gives.
    pub fn region(
        &mut self,
        arguments: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Option<Vec<Value>>,
    ) -> Option<String> {
        let (start, pool) = (self.text.len(), self.pool.len());
        self.depth += 1;
        let results = body(self, arguments);
        self.depth -= 1;
        self.pool.truncate(pool);
        let (text, end) = (self.text.split_off(start), terminator("stablehlo.return", &results?));
        let arguments = list(arguments.iter().map(|it| format!("{}: {}", it.name, it.ty)));
        Some(format!("{{\n  ^bb0({arguments}):\n{text}{end}  }}"))
    }

    /// [`Self::region`] on scalars of these types.
    pub fn scalar_region(
        &mut self,
        types: &[ElementType],
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Option<String> {
        let scalar = |&ty: &ElementType| self.declare(TensorType::new(ty, []), Bound::exact(1.0));
        let arguments: Vec<Value> = types.iter().map(scalar).collect();
        self.region(&arguments, |builder, arguments| Some(body(builder, arguments)))
    }

    /// A tensor whose elements are all `value`, which its type must hold exactly or saturate.
    pub fn splat(&mut self, ty: &TensorType, value: f64) -> Value {
        let scalar = Scalar::from_f64(ty.element, value);
        let literal = if ty.element.is_float() {
            format!("0x{:0width$X}", scalar.bits(), width = 2 * ty.element.bytes())
        } else {
            scalar.to_string()
        };
        let details = format!("{{value = dense<{literal}> : {ty}}}");
        self.op("constant", &[], &details, ty.clone()).bounded(Bound::exact(value.abs()))
    }

    pub fn scalar(&mut self, ty: ElementType, value: f64) -> Value {
        self.splat(&TensorType::new(ty, []), value)
    }

    pub fn iota(&mut self, shape: &[usize], dimension: usize) -> Value {
        let details = format!("{{iota_dimension = {dimension} : i64}}");
        self.op("iota", &[], &details, TensorType::new(I32, shape))
    }

    pub fn broadcast(&mut self, x: &Value, dimensions: &[usize], shape: &[usize]) -> Value {
        let details = format!("{{broadcast_dimensions = {}}}", array(dimensions));
        self.op("broadcast_in_dim", &[x], &details, x.with_shape(shape))
    }

    pub fn compare(&mut self, direction: &str, x: &Value, y: &Value) -> Value {
        let details =
            format!("{{comparison_direction = #stablehlo<comparison_direction {direction}>}}");
        self.op("compare", &[x, y], &details, TensorType::new(Bool, x.shape()))
    }

    pub fn select(&mut self, condition: &Value, x: &Value, y: &Value) -> Value {
        self.apply("select", &[condition, x, y]).bounded(x.bound.either(y.bound))
    }
}

fn terminator(name: &str, values: &[Value]) -> String {
    let (names, types) = (values.iter().map(|it| &it.name), values.iter().map(|it| &it.ty));
    format!("  \"{name}\"({}) : ({}) -> ()\n", list(names), list(types))
}

/// The items between commas.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// An `array<i64: ...>`.
pub fn array(items: &[impl Display]) -> String {
    if items.is_empty() { "array<i64>".into() } else { format!("array<i64: {}>", list(items)) }
}

/// `items` with the one at `position` replaced.
pub fn replaced(items: &[usize], position: usize, item: usize) -> Vec<usize> {
    [&items[..position], &[item], &items[position + 1..]].concat()
}

/// `items` without the one at `position`.
pub fn without(items: &[usize], position: usize) -> Vec<usize> {
    [&items[..position], &items[position + 1..]].concat()
}
