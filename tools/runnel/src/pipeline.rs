//! The one way from StableHLO to code.

use std::panic::{self, AssertUnwindSafe};

use runnel_backend::{Backend, Compiled, InterpreterBackend, Observer, call_target};
use runnel_core::{Builtin, Function, FunctionType, Location, Pass, Registry, Type};

use crate::algebra::Algebra;
use crate::dump::Dump;
use crate::{BackendKind, Error, Extensions, Module, Options, Result};

/// The dialects that a module may hold. Add to them for [`Module::parse_with`].
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    runnel_stablehlo::register(&mut registry);
    runnel_plan::register(&mut registry);
    registry
}

/// The passes, in order. The interpreter takes a program as it was written.
pub(crate) fn passes(
    entry: Function<'_>,
    options: &Options,
    extensions: &Extensions,
) -> Result<Vec<Pass>> {
    let mut passes = vec![
        specialize(entry, options, extensions),
        runnel_backend::expand_collectives(options.grid),
    ];
    if !extensions.calls().is_empty() {
        passes.push(runnel_backend::bind_calls(extensions.calls().clone()));
    }
    // A faulty rule is an error on every back end.
    let algebra = Algebra::new(options)?;
    if options.backend != BackendKind::Interpreter {
        passes.push(runnel_legalize::stablehlo_to_ein(options.float));
        passes.push(runnel_legalize::ein_simplify());
        passes.push(algebra.into_pass());
        passes.push(runnel_schedule::ein_to_plan(schedule_options(options)?));
    }
    Ok(passes)
}

/// Keeps the entry function and what it calls, and makes their shapes static. The interpreter
/// follows dynamic shapes itself, and needs static ones only in the signature and for custom calls.
fn specialize(entry: Function<'_>, options: &Options, extensions: &Extensions) -> Pass {
    let FunctionType { inputs, results } = entry.signature();
    let needed = options.backend != BackendKind::Interpreter
        || options.input_types.is_some()
        || !inputs.iter().chain(results).all(Type::is_static);
    let calls = extensions.calls().clone();
    let (name, types) = (entry.name().to_owned(), options.input_types.clone().unwrap_or_default());
    Pass::new("specialize", "Keep one function, with static shapes", move |module| {
        keep_only(module, &name);
        let mut needed = needed;
        module
            .body
            .walk(&mut |op| needed |= call_target(op).and_then(|it| calls.get(it)).is_some());
        if needed { runnel_stablehlo::specialize(module, &name, &types) } else { Ok(()) }
    })
}

/// Makes `entry` the only public function, and removes those that it does not need.
pub(crate) fn keep_only(module: &mut runnel_core::Module, entry: &str) {
    for op in module.body.ops.iter_mut().filter(|op| op.is(Builtin::Func)) {
        let visibility = if op.string("sym_name") == Some(entry) { "public" } else { "private" };
        op.attributes.insert("sym_visibility", visibility);
    }
    runnel_core::eliminate_dead_code(module);
}

/// What the scheduler must know of `options`.
pub(crate) fn schedule_options(options: &Options) -> Result<runnel_schedule::Options> {
    let mut schedule = runnel_schedule::Options::default();
    schedule.memory_limit = options.memory_limit;
    schedule.float = options.float;
    #[cfg(feature = "cpu")]
    {
        schedule.vector_unit = crate::cpu::CpuBackend::new(options)?.vector_unit();
    }
    Ok(schedule)
}

fn backend(options: &Options, extensions: &Extensions) -> Result<Box<dyn Backend>> {
    match options.backend {
        BackendKind::Interpreter => Ok(Box::new(InterpreterBackend {
            memory_limit: options.memory_limit,
            calls: extensions.calls().clone(),
        })),
        #[cfg(feature = "cpu")]
        BackendKind::Cpu => Ok(Box::new(crate::cpu::CpuBackend::new(options)?)),
        #[cfg(not(feature = "cpu"))]
        BackendKind::Cpu => Err(Error::Options("this build has no cpu back end".into())),
    }
}

/// Compiles `module`. A fault in a pass is an error like any other, and the caller can carry on.
pub(crate) fn compile(
    module: &Module,
    options: &Options,
    extensions: &Extensions,
    mut dump: Option<&mut Dump>,
) -> Result<Compiled> {
    let outcome = guarded(|| run(module, options, extensions, dump.as_deref_mut()));
    let finished = dump.map_or(Ok(()), |dump| dump.finish(outcome.is_ok()));
    outcome.and_then(|compiled| finished.map(|()| compiled))
}

/// Turns a panic in `passes` into an error.
pub(crate) fn guarded<T>(passes: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(passes));
    outcome.unwrap_or_else(|_| Err(Error::Internal("a pass panicked".into())))
}

fn run(
    module: &Module,
    options: &Options,
    extensions: &Extensions,
    mut dump: Option<&mut Dump>,
) -> Result<Compiled> {
    let (entry, backend) = (module.entry(options)?, backend(options, extensions)?);
    let mut ir = module.ir().clone();
    dump.as_mut().map_or(Ok(()), |dump| dump.before_pipeline(&ir))?;
    for pass in passes(entry, options, extensions)? {
        pass.run(&mut ir)?;
        dump.as_mut().map_or(Ok(()), |dump| dump.after_pass(pass.name(), &ir))?;
        let blame = || format!("after the pass '{}'", pass.name());
        runnel_core::verify(&ir).map_err(|error| error.with_note(&Location::unknown(), blame()))?;
    }
    dump.as_mut().map_or(Ok(()), |dump| dump.after_pipeline(&ir))?;

    let Some(dump) = dump.filter(|dump| dump.wants_ir()) else {
        return Ok(backend.compile(ir, entry.name(), None)?);
    };
    let mut written = Ok(());
    let observer: Observer<'_> = &mut |suffix, text| {
        if written.is_ok() {
            written = dump.backend_text(suffix, text);
        }
    };
    let compiled = backend.compile(ir, entry.name(), Some(observer))?;
    written.map(|()| compiled)
}
