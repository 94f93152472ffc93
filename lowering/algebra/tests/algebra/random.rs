//! Random sums of products, with the views, masks and loops that real programs have.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel_tensor::ElementType;

use crate::function::{Function, Value, list};

const EXTENTS: [usize; 7] = [1, 2, 3, 4, 12, 12, 12];
/// The most points of one op, which keeps the interpreter quick.
const MOST_POINTS: usize = 600;

type Index = (char, usize);

/// A function and its results.
pub fn function(seed: u64, ty: ElementType) -> (Function, Vec<Value>) {
    let random = ChaCha8Rng::seed_from_u64(seed);
    let mut writer = Writer { function: Function::new(ty), random, values: Vec::new() };
    let results = (0..writer.random.random_range(1..=3)).map(|_| {
        let rank = writer.random.random_range(0..=2);
        let shape: Vec<usize> = (0..rank).map(|_| writer.extent()).collect();
        writer.tensor(&shape, 4)
    });
    let results = results.collect();
    (writer.function, results)
}

struct Writer {
    function: Function,
    random: ChaCha8Rng,
    /// The values that may be used again.
    values: Vec<Value>,
}

impl Writer {
    fn extent(&mut self) -> usize {
        *EXTENTS.choose(&mut self.random).unwrap()
    }

    fn tensor(&mut self, shape: &[usize], depth: usize) -> Value {
        let alike: Vec<&Value> = self.values.iter().filter(|it| it.shape == shape).collect();
        if let Some(&shared) =
            alike.choose(&mut self.random).filter(|_| self.random.random_bool(0.3))
        {
            return shared.clone();
        }
        let axes: Vec<Index> = ('i'..).zip(shape.iter().copied()).collect();
        let value = match self.random.random_range(0..20) {
            _ if depth == 0 => self.function.argument(shape),
            0..8 => self.contraction(&axes, depth - 1),
            8..13 => self.elementwise(&axes, depth - 1),
            13..16 if !axes.is_empty() => self.view(&axes, depth - 1),
            16..18 if axes.len() >= 2 => self.diagonal(&axes, depth - 1),
            18 => self.repetition(shape, depth - 1),
            _ => self.contraction(&axes, depth - 1),
        };
        self.values.push(value.clone());
        value
    }

    /// A tensor with these indices in some order, and its element.
    fn operand(&mut self, indices: &[Index], depth: usize) -> (Value, String) {
        let mut indices = indices.to_vec();
        indices.shuffle(&mut self.random);
        let value = self.tensor(&indices.iter().map(|index| index.1).collect::<Vec<_>>(), depth);
        let element = format!("{}[{}]", value.name, list(&indices, |index| index.0.to_string()));
        (value, element)
    }

    fn some_of(&mut self, indices: &[Index], chance: f64) -> Vec<Index> {
        indices.iter().copied().filter(|_| self.random.random_bool(chance)).collect()
    }

    fn contraction(&mut self, axes: &[Index], depth: usize) -> Value {
        let mut reduced = Vec::new();
        for name in ['x', 'y'].into_iter().take(self.random.random_range(1..=2)) {
            let points: usize = axes.iter().chain(&reduced).map(|index: &Index| index.1).product();
            reduced.push((name, self.extent().min((MOST_POINTS / points).max(1))));
        }
        let over = list(&reduced, |index| index.0.to_string());
        let mut left = self.some_of(axes, 0.6);
        let mut right: Vec<Index> = axes.to_vec();
        right.retain(|axis| !left.contains(axis) || self.random.random_bool(0.2));
        left.extend(&reduced);
        right.extend(self.some_of(&reduced, 0.9));
        let (a, x) = self.operand(&left, depth);
        if self.random.random_bool(0.15) {
            return self.function.define(&[&a], axes, &reduced, &format!("sum({over})({x})"));
        }
        let (b, y) = self.operand(&right, depth);
        self.function.define(&[&a, &b], axes, &reduced, &format!("sum({over})({x} * {y})"))
    }

    fn elementwise(&mut self, axes: &[Index], depth: usize) -> Value {
        let (left, right) = (self.some_of(axes, 0.75), self.some_of(axes, 0.75));
        let ((a, x), ty) = (self.operand(&left, depth), self.function.ty);
        let formula = match self.random.random_range(0..12) {
            0 => format!("-{x}"),
            1 => format!("{x} * {}", number(3, ty)),
            2 => format!("{x} * {x}"),
            3 => format!("abs({x})"),
            kind => {
                let (b, y) = self.operand(&right, depth);
                let formula = match kind {
                    4 if ty.is_float() => format!("{x} / (abs({y}) + {})", number(1, ty)),
                    _ => format!("{x} {} {y}", ["+", "-", "*"][kind % 3]),
                };
                return self.function.define(&[&a, &b], axes, &[], &formula);
            }
        };
        self.function.define(&[&a], axes, &[], &formula)
    }

    /// A slice, a diagonal, an entry, a reshape, a reversal or a padding along the first axis.
    fn view(&mut self, axes: &[Index], depth: usize) -> Value {
        let (n, is_small) = (axes[0].1, axes.iter().map(|it| it.1).product::<usize>() <= 48);
        let mut guard = None;
        let (mut shape, indices) = match self.random.random_range(0..7) {
            0 if is_small => (vec![2 * n + 1], "2 * i + 1".to_owned()),
            1 if is_small => (vec![n, n], "i, i".to_owned()),
            2 if is_small => (vec![n, 12], "i, 5".to_owned()),
            3 | 4 if n % 4 == 0 => (vec![n / 4, 4], "floor_div(i, 4), modulo(i, 4)".to_owned()),
            5 if n > 1 => {
                guard = Some("ge(i, 1)");
                (vec![n - 1], "i - 1".to_owned())
            }
            _ => (vec![n], format!("{} - i", n - 1)),
        };
        shape.extend(axes[1..].iter().map(|axis| axis.1));
        let source = self.tensor(&shape, depth);
        let others: String = axes[1..].iter().map(|axis| format!(", {}", axis.0)).collect();
        let mut formula = format!("{}[{indices}{others}]", source.name);
        if let Some(guard) = guard {
            formula = format!("select({guard}, {formula}, {})", number(0, self.function.ty));
        }
        self.function.define(&[&source], axes, &[], &formula)
    }

    /// A tensor that is zero off a diagonal or above one.
    fn diagonal(&mut self, axes: &[Index], depth: usize) -> Value {
        let kept = self.some_of(axes, 0.6);
        let (source, element) = self.operand(&kept, depth);
        let masks =
            ["eq(i, j)", "eq(i, j)", "eq(i + 1, j)", "eq(i, j + 2)", "eq(2 * i, j)", "le(i, j)"];
        let (mask, zero) = (masks.choose(&mut self.random).unwrap(), number(0, self.function.ty));
        self.function.define(&[&source], axes, &[], &format!("select({mask}, {element}, {zero})"))
    }

    fn repetition(&mut self, shape: &[usize], depth: usize) -> Value {
        let initial = self.tensor(shape, depth);
        let mut function = std::mem::replace(&mut self.function, Function::new(ElementType::I32));
        let outside = self.values.len();
        let result = function.repeat(2, &initial, |function, state| {
            std::mem::swap(function, &mut self.function);
            self.values.extend([state.clone(), state.clone()]);
            let next = self.tensor(shape, depth);
            std::mem::swap(function, &mut self.function);
            next
        });
        self.function = function;
        self.values.truncate(outside);
        result
    }
}

fn number(value: u8, ty: ElementType) -> String {
    if ty.is_float() { format!("{value}.0:{ty}") } else { format!("{value}:{ty}") }
}
