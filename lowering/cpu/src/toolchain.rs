//! MLIR contexts and LLVM code generators, kept from one compilation to the next.
//!
//! Setting them up takes longer than compiling a small kernel. What they have compiled before has
//! no effect on the code that they make.

use std::sync::Mutex;

use crate::llvm::Machine;
use crate::mlir::Session;
use crate::{CodegenError, Processor};

/// A context never frees a type, a constant or a location, so it is dropped after this much text.
const MOST_TEXT: usize = 16 << 20;

/// Those that no thread is using.
static IDLE: Mutex<Vec<Toolchain>> = Mutex::new(Vec::new());

/// All that one thread needs to turn MLIR text into an object file.
pub struct Toolchain {
    pub session: Session,
    pub machine: Machine,
    processor: Processor,
    /// The length of all the text that it has compiled.
    text: usize,
}

impl Toolchain {
    /// Lends `work` a toolchain for `processor`, to compile `text` bytes with.
    pub fn with<T>(
        processor: &Processor,
        text: usize,
        work: impl FnOnce(&Self) -> Result<T, CodegenError>,
    ) -> Result<T, CodegenError> {
        let idle = || runnel_exec::lock(&IDLE);
        let found = idle().extract_if(.., |it| it.processor == *processor).next();
        let mut toolchain = found.map_or_else(|| Self::new(processor), Ok)?;
        let outcome = work(&toolchain)?;
        toolchain.text += text;
        if toolchain.text < MOST_TEXT {
            idle().push(toolchain);
        }
        Ok(outcome)
    }

    fn new(processor: &Processor) -> Result<Self, CodegenError> {
        let machine = Machine::new(processor)?;
        Ok(Self { session: Session::new(), machine, processor: processor.clone(), text: 0 })
    }
}
