//! Writing a function of `ein` ops as text, and running it before and after the pass.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel_algebra::{Options, Report, optimize};
use runnel_core::{Datum, Interpreter, Module, Registry};
use runnel_tensor::{ElementType, Scalar, Tensor, TensorType};

/// A tensor of a [`Function`]. Formulas call it `v` and its number.
#[derive(Clone, Debug)]
pub struct Value {
    pub name: String,
    pub shape: Vec<usize>,
}

pub struct Function {
    pub ty: ElementType,
    arguments: Vec<Value>,
    body: String,
    values: usize,
}

impl Function {
    pub fn new(ty: ElementType) -> Self {
        Self { ty, arguments: Vec::new(), body: String::new(), values: 0 }
    }

    pub fn argument(&mut self, shape: &[usize]) -> Value {
        let value = self.value(shape);
        self.arguments.push(value.clone());
        value
    }

    /// Defines `r[axes] = formula`, which reads `operands` by their names and sums over `reduced`.
    pub fn define(
        &mut self,
        operands: &[&Value],
        axes: &[(char, usize)],
        reduced: &[(char, usize)],
        formula: &str,
    ) -> Value {
        let mut operands = operands.to_vec();
        operands.sort_by_key(|operand| &operand.name);
        operands.dedup_by_key(|operand| &operand.name);
        let result = self.value(&axes.iter().map(|axis| axis.1).collect::<Vec<_>>());
        let declare = |word: &str, indices: &[(char, usize)]| match indices {
            [] => String::new(),
            _ => format!(" {word} {}", list(indices, |(name, extent)| format!("{name}:{extent}"))),
        };
        self.body += &format!(
            "%{} = ein.define({}) <({}) gives (r: {}){}{}; r[{}] = {formula}> : ({}) -> {}\n",
            result.name,
            list(&operands, |it| format!("%{}", it.name)),
            list(&operands, |it| format!("{}: {}", it.name, self.ty)),
            self.ty,
            declare("for", axes),
            declare("over", reduced),
            list(axes, |axis| axis.0.to_string()),
            list(&operands, |it| self.type_of(it)),
            self.type_of(&result),
        );
        result
    }

    /// A loop that replaces `initial` by what `step` makes of it, `trips` times.
    pub fn repeat(
        &mut self,
        trips: usize,
        initial: &Value,
        step: impl FnOnce(&mut Self, &Value) -> Value,
    ) -> Value {
        let (state, result) = (self.value(&initial.shape), self.value(&initial.shape));
        let (n, ty) = (&result.name, self.type_of(initial));
        let (s, counter) = (&state.name, "tensor<i32>");
        self.body += &format!(
            "%{n}_0 = ein.define() <() gives (r: i32); r[] = 0:i32> : () -> {counter}
             %{n}_n, %{n} = ein.while(%{n}_0, %{}) {{
             ^bb0(%{n}_i: {counter}, %{n}_s: {ty}):
               %{n}_c = ein.define(%{n}_i) <(a: i32) gives (r: i1); r[] = lt(a[], {trips}:i32)>
                   : ({counter}) -> tensor<i1>
               ein.yield %{n}_c : tensor<i1>
             }} do {{
             ^bb0(%{n}_j: {counter}, %{s}: {ty}):
               %{n}_k = ein.define(%{n}_j) <(a: i32) gives (r: i32); r[] = a[] + 1:i32>
                   : ({counter}) -> {counter}\n",
            initial.name
        );
        let next = step(self, &state).name;
        self.body += &format!(
            "ein.yield %{n}_k, %{next} : {counter}, {ty} }} : ({counter}, {ty}) -> ({counter}, {ty})\n"
        );
        result
    }

    pub fn finish(&self, results: &[Value]) -> Module {
        let types = list(results, |it| self.type_of(it));
        let text = format!(
            "func.func @main({}) -> ({types}) {{\n{}return {} : {types} }}",
            list(&self.arguments, |it| format!("%{}: {}", it.name, self.type_of(it))),
            self.body,
            list(results, |it| format!("%{}", it.name)),
        );
        let mut registry = Registry::new();
        runnel_ein::register(&mut registry);
        runnel_core::parse(&registry, "test.mlir", &text).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Arguments whose elements come from `element`.
    pub fn inputs(&self, mut element: impl FnMut(&mut ChaCha8Rng) -> f64) -> Vec<Tensor> {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let tensor = |value: &Value| {
            let ty = TensorType::new(self.ty, &*value.shape);
            Tensor::from_fn(ty, |_| Scalar::from_f64(self.ty, element(&mut random)))
        };
        self.arguments.iter().map(tensor).collect()
    }

    fn value(&mut self, shape: &[usize]) -> Value {
        self.values += 1;
        Value { name: format!("v{}", self.values), shape: shape.to_vec() }
    }

    fn type_of(&self, value: &Value) -> String {
        let extents: String = value.shape.iter().map(|extent| format!("{extent}x")).collect();
        format!("tensor<{extents}{}>", self.ty)
    }
}

pub fn list<T>(items: &[T], show: impl FnMut(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

pub fn unit_interval(random: &mut ChaCha8Rng) -> f64 {
    random.random_range(-1.0..1.0)
}

/// The verified outcome of the pass.
pub fn optimized(module: &Module, options: &Options<'_>) -> (Module, Report) {
    let mut better = module.clone();
    let report = optimize(&mut better, options);
    runnel_core::verify(&better).unwrap_or_else(|error| panic!("{error}\n{module}\n{better}"));
    (better, report)
}

/// Every element of each result. With `wide`, floats are computed in `f64`.
pub fn run(module: &Module, inputs: &[Tensor], wide: bool) -> Vec<Vec<f64>> {
    let inputs = inputs.iter().cloned().map(Datum::from).collect();
    let results = Interpreter::new(module).wide(wide).run("main", inputs).unwrap();
    results.iter().map(|it| it.tensor().unwrap().elements().map(Scalar::to_f64).collect()).collect()
}

/// The greatest difference within one result, as a fraction of its greatest expected element.
pub fn error(got: &[Vec<f64>], expected: &[Vec<f64>]) -> f64 {
    let of_one = |(got, expected): (&Vec<f64>, &Vec<f64>)| {
        let scale = expected.iter().fold(1.0, |scale: f64, it| scale.max(it.abs()));
        let differences = got.iter().zip(expected).map(|(x, y)| (x - y).abs() / scale);
        differences.max_by(f64::total_cmp).unwrap_or(0.0)
    };
    got.iter().zip(expected).map(of_one).max_by(f64::total_cmp).unwrap_or(0.0)
}
