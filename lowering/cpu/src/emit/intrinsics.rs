//! The x86 instructions that elementary functions are built on.

use runnel_tensor::{BinaryOp, ElementType, Scalar};

use super::{Emitter, Result, Value, list, scalar_type};

/// The operand that makes an instruction round as the control register says.
const CURRENT_ROUNDING: i128 = 4;

/// The immediate that makes `vreduce` subtract the nearest integer and raise no exception.
const NEAREST_INTEGER: i128 = 8;

/// An operand of an intrinsic.
#[derive(Clone, Copy)]
enum Operand {
    Vector(Value),
    Immediate(i128),
    EveryLane,
}

impl Emitter<'_> {
    pub(super) fn ldexp(&mut self, x: Value, exponent: Value) -> Value {
        use Operand::*;
        let [x, exponent] = self.same_shape([x, exponent]);
        let operands =
            [Vector(x), Vector(exponent), Vector(x), EveryLane, Immediate(CURRENT_ROUNDING)];
        self.intrinsic(&avx512("mask.scalef", x.ty), 64, x, &operands)
    }

    pub(super) fn fraction(&mut self, x: Value) -> Value {
        use Operand::*;
        let operands = [
            Vector(x),
            Immediate(NEAREST_INTEGER),
            Vector(x),
            EveryLane,
            Immediate(CURRENT_ROUNDING),
        ];
        self.intrinsic(&avx512("mask.reduce", x.ty), 64, x, &operands)
    }

    pub(super) fn rsqrt_estimate(&mut self, x: Value) -> Result<Value> {
        use Operand::*;
        if self.processor.has_avx512() {
            Ok(self.intrinsic(&avx512("rsqrt14", x.ty), 64, x, &[Vector(x), Vector(x), EveryLane]))
        } else if self.processor.has_avx() && x.ty == ElementType::F32 {
            Ok(self.intrinsic("llvm.x86.avx.rsqrt.ps.256", 32, x, &[Vector(x)]))
        } else {
            let one = self.constant(Scalar::one(x.ty));
            let root = self.elementwise("math.sqrt", [x]);
            self.binary(BinaryOp::Div, one, root)
        }
    }

    /// Calls an intrinsic on registers of `bytes` each, as often as a value like `like` needs.
    fn intrinsic(&mut self, name: &str, bytes: usize, like: Value, operands: &[Operand]) -> Value {
        let (ty, width) = (like.ty, bytes / like.ty.bytes());
        let lanes = if like.is_vector { self.lane.extent } else { 1 };
        let register = format!("vector<{width}x{}>", scalar_type(ty));
        let mut pieces = Vec::new();
        for first in (0..lanes).step_by(width) {
            let (mut values, mut types) = (Vec::new(), Vec::new());
            for &operand in operands {
                let value = match operand {
                    Operand::Vector(x) => self.register(x, first, width, &register),
                    Operand::Immediate(value) => self.integer(ElementType::I32, value),
                    Operand::EveryLane if width == 16 => self.integer(ElementType::I16, -1),
                    Operand::EveryLane => self.integer(ElementType::I8, -1),
                };
                types.push(if value.is_vector { register.clone() } else { self.type_of(value) });
                values.push(value);
            }
            let (arguments, types) = (list(&values), list(&types));
            let text =
                format!("llvm.call_intrinsic \"{name}\"({arguments}) : ({types}) -> {register}");
            pieces.push(self.operation(&values, (ty, true), text));
        }
        if !like.is_vector {
            let text = format!("vector.extract {}[0] : {ty} from {register}", pieces[0]);
            return self.operation(&pieces, (ty, false), text);
        }
        self.join(pieces, width)
    }

    /// `width` lanes of `x` from `first` on, repeating them if there are fewer.
    fn register(&mut self, x: Value, first: usize, width: usize, register: &str) -> Value {
        let from = self.type_of(x);
        let text = if !x.is_vector {
            format!("vector.broadcast {x} : {from} to {register}")
        } else if width == self.lane.extent {
            return x;
        } else {
            let lanes: Vec<usize> =
                (first..first + width).map(|at| at % self.lane.extent).collect();
            format!("vector.shuffle {x}, {x} [{}] : {from}, {from}", list(&lanes))
        };
        self.operation(&[x], (x.ty, true), text)
    }

    /// One value with the kernel's number of lanes, from registers of `width` lanes each.
    fn join(&mut self, mut pieces: Vec<Value>, mut width: usize) -> Value {
        while width != self.lane.extent {
            let from = format!("vector<{width}x{}>", scalar_type(pieces[0].ty));
            width = (2 * width).min(self.lane.extent);
            let lanes = list(&(0..width).collect::<Vec<_>>());
            let mut joined = Vec::new();
            for pair in pieces.chunks(2) {
                let (low, high) = (pair[0], pair[pair.len() - 1]);
                let text = format!("vector.shuffle {low}, {high} [{lanes}] : {from}, {from}");
                joined.push(self.operation(pair, (low.ty, true), text));
            }
            pieces = joined;
        }
        pieces[0]
    }
}

fn avx512(instruction: &str, ty: ElementType) -> String {
    let suffix = if ty == ElementType::F32 { "ps" } else { "pd" };
    format!("llvm.x86.avx512.{instruction}.{suffix}.512")
}
