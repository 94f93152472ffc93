//! Lowers `linalg`, `vector` and `scf` to the LLVM dialect.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;

use melior::Context;
use melior::dialect::DialectRegistry;
use melior::ir::Module;
use melior::pass::{PassManager, conversion, linalg};
use melior::utility::{register_all_dialects, register_all_llvm_translations};

use crate::CodegenError;

/// A context, which loads each dialect on first use, with its passes and its diagnostics.
pub struct Session {
    // The passes refer to the context, so they come first and are dropped first.
    linalg_to_loops: PassManager<'static>,
    to_llvm: PassManager<'static>,
    context: Context,
    messages: Rc<RefCell<String>>,
}

// SAFETY: a context belongs to no thread. Everything that refers to this one, or to the messages,
// is inside the session and moves with it.
unsafe impl Send for Session {}

impl Session {
    pub fn new() -> Self {
        let registry = DialectRegistry::new();
        register_all_dialects(&registry);
        let context = Context::new_with_registry(&registry, false);
        register_all_llvm_translations(&context);
        let messages = Rc::new(RefCell::new(String::new()));
        let sink = Rc::clone(&messages);
        context.attach_diagnostic_handler(move |diagnostic| {
            *sink.borrow_mut() += &format!("{}: {diagnostic}; ", diagnostic.location());
            true
        });
        let manager = |passes: Vec<_>| {
            let manager = PassManager::new(&context);
            manager.enable_verifier(false);
            passes.into_iter().for_each(|pass| manager.add_pass(pass));
            manager
        };
        let linalg_to_loops = manager(vec![
            linalg::create_convert_linalg_to_loops_pass(),
            conversion::create_lower_affine(),
        ]);
        // One conversion for all the dialects walks the code once, and builds its patterns once.
        let to_llvm = manager(vec![
            conversion::create_scf_to_control_flow(),
            conversion::create_to_llvm(),
            conversion::create_reconcile_unrealized_casts(),
        ]);
        Self { linalg_to_loops, to_llvm, context, messages }
    }

    /// Lowers the module in `text`, and gives the result to `translate`.
    pub fn lower<T>(
        &self,
        text: &str,
        translate: impl FnOnce(&Module) -> Result<T, CodegenError>,
    ) -> Result<T, CodegenError> {
        // The parser verifies what it reads, so no pass sees invalid IR, on which it might crash.
        let mut module = Module::parse(&self.context, text).ok_or_else(|| self.error())?;
        // Merely running these passes would load `linalg` and the many dialects that it needs.
        if text.contains("linalg.") {
            self.linalg_to_loops.run(&mut module).map_err(|_| self.error())?;
        }
        self.to_llvm.run(&mut module).map_err(|_| self.error())?;
        translate(&module).map_err(|error| match self.messages.take() {
            messages if messages.is_empty() => error,
            messages => CodegenError::Mlir(messages),
        })
    }

    fn error(&self) -> CodegenError {
        CodegenError::Mlir(self.messages.take())
    }
}
