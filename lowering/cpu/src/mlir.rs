//! Lowers `linalg`, `vector` and `scf` to the LLVM dialect.

use std::cell::RefCell;
use std::rc::Rc;

use melior::Context;
use melior::dialect::DialectRegistry;
use melior::ir::Module;
use melior::ir::operation::OperationLike;
use melior::pass::PassManager;
use melior::utility::{
    parse_pass_pipeline, register_all_dialects, register_all_llvm_translations, register_all_passes,
};

use crate::CodegenError;

const PIPELINE: &str = "builtin.module(\
    convert-linalg-to-loops,lower-affine,convert-scf-to-cf,convert-vector-to-llvm,\
    convert-math-to-llvm,convert-arith-to-llvm,finalize-memref-to-llvm,convert-func-to-llvm,\
    convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)";

/// A context, which loads each dialect on first use, and the diagnostics that it has reported.
struct Session {
    context: Context,
    messages: Rc<RefCell<String>>,
}

impl Session {
    fn new() -> Self {
        register_all_passes();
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
        Self { context, messages }
    }

    fn error(&self) -> CodegenError {
        CodegenError::Mlir(self.messages.take())
    }
}

thread_local! {
    // A context cannot move between threads, and making one costs as much as a small kernel.
    static SESSION: Session = Session::new();
}

/// Lowers the module in `text`, and gives the result to `translate`.
pub fn lower<T>(
    text: &str,
    translate: impl FnOnce(&Module) -> Result<T, CodegenError>,
) -> Result<T, CodegenError> {
    SESSION.with(|session| {
        let parsed = Module::parse(&session.context, text);
        // A pass may crash on invalid IR, so nothing unverified goes further.
        let verified = parsed.filter(|module| module.as_operation().verify());
        let mut module = verified.ok_or_else(|| session.error())?;
        let passes = PassManager::new(&session.context);
        passes.enable_verifier(false);
        parse_pass_pipeline(passes.as_operation_pass_manager(), PIPELINE)
            .map_err(|error| CodegenError::Mlir(error.to_string()))?;
        passes.run(&mut module).map_err(|_| session.error())?;
        translate(&module).map_err(|error| match session.messages.take() {
            messages if messages.is_empty() => error,
            messages => CodegenError::Mlir(messages),
        })
    })
}
