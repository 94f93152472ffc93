//! Kernels on `i64`, and a way to put programs together from them.
#![allow(unsafe_code)]

use super::vector;
use crate::program::{Buffer, BufferId, KernelFunction, KernelInfo, Space, Step};
use crate::{Error, NativeCode, Program};

/// Defines a kernel whose body runs for each task `$i`, with a pointer for each argument.
macro_rules! kernel {
    ($(#[$doc:meta])* $name:ident($i:ident; $($argument:ident),*) $body:block) => {
        $(#[$doc])*
        pub(super) unsafe extern "C" fn $name(arguments: *const *mut u8, begin: i64, end: i64) {
            // SAFETY: each test passes buffers that are large enough, or that have redzones.
            unsafe {
                let mut next = (0..).map(|index| (*arguments.add(index)).cast::<i64>());
                $(let $argument = next.next().unwrap();)*
                for $i in begin as usize..end as usize $body
            }
        }
    };
}

kernel!(add(i; x, y, sum) { *sum.add(i) = *x.add(i) + *y.add(i) });
kernel!(less(_i; x, y, flag) { *flag.cast::<u8>() = u8::from(*x < *y) });
kernel!(
    /// Appends a decimal digit, so that the result shows the order of the calls.
    append(_i; digit, row, numbers) {
        let number = numbers.add(*row as usize);
        *number = *number * 10 + *digit;
    }
);
kernel!(poke(_i; target, position) { *target.offset(*position as isize) = 7 });

/// A program under construction.
#[derive(Default)]
pub(super) struct Sketch {
    pub(super) program: Program,
    functions: Vec<KernelFunction>,
}

impl Sketch {
    fn buffer(&mut self, space: Space, offset: usize, length: usize) -> BufferId {
        self.program.buffers.push(Buffer { space, offset, bytes: 8 * length });
        BufferId(self.program.buffers.len() - 1)
    }

    pub(super) fn parameter(&mut self, length: usize) -> BufferId {
        self.program.parameters.push(vector(length));
        self.buffer(Space::Parameter(self.program.parameters.len() - 1), 0, length)
    }

    pub(super) fn result(&mut self, length: usize) -> BufferId {
        self.program.results.push(vector(length));
        self.buffer(Space::Result(self.program.results.len() - 1), 0, length)
    }

    pub(super) fn constant(&mut self, values: &[i64]) -> BufferId {
        self.program.constants.push(super::tensor(values));
        self.buffer(Space::Constant(self.program.constants.len() - 1), 0, values.len())
    }

    pub(super) fn arena(&mut self, length: usize) -> BufferId {
        self.program.arena_bytes += 8 * length;
        self.buffer(Space::Arena, self.program.arena_bytes - 8 * length, length)
    }

    pub(super) fn scratch(&mut self, length: usize) -> BufferId {
        self.program.scratch_bytes += 8 * length;
        self.buffer(Space::Scratch, self.program.scratch_bytes - 8 * length, length)
    }

    /// A call of a kernel that claims to be worth spreading over threads.
    pub(super) fn call(
        &mut self,
        function: KernelFunction,
        arguments: &[BufferId],
        tasks: usize,
    ) -> Step {
        let kernel = self.functions.len();
        self.functions.push(function);
        self.program.kernels.push(KernelInfo {
            operations: 1_000_000,
            locations: vec![format!("model.py:{}:1", kernel + 1)],
            ..KernelInfo::default()
        });
        Step::Kernel { kernel, arguments: arguments.to_vec(), tasks }
    }

    pub(super) fn link(self, steps: impl Into<Vec<Step>>) -> Result<NativeCode, Error> {
        NativeCode::link(
            Program { steps: steps.into(), ..self.program },
            &self.functions,
            &Default::default(),
        )
    }
}

/// `(x, y) -> (2 * (x + y), 4 * (x + y))`, whose inputs are dead before a result is written.
pub(super) fn doubled_sums(length: usize) -> NativeCode {
    let mut sketch = Sketch::default();
    let (x, y, sum) = (sketch.parameter(length), sketch.parameter(length), sketch.arena(length));
    let (twice, fourfold) = (sketch.result(length), sketch.result(length));
    let steps = [[x, y, sum], [sum, sum, twice], [twice, twice, fourfold]];
    let steps = steps.map(|arguments| sketch.call(add, &arguments, length));
    sketch.link(steps).unwrap()
}
