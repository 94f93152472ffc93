//! Gradients of modules.

use runnel_core::Diagnostic;

use crate::{Extensions, Module, Options, Result, pipeline};

type Transform = fn(&mut runnel_core::Module, &runnel_gradient::Options) -> Result<(), Diagnostic>;

impl Module {
    /// The vector-Jacobian product of the function that `options` compile. It takes that function's
    /// arguments and then one cotangent for each float result, and gives one gradient for each
    /// float argument.
    ///
    /// Dynamic shapes are fixed by [`Options::input_types`], which lists the original arguments.
    /// `extensions` has the gradients of custom calls.
    pub fn vjp(&self, options: &Options, extensions: &Extensions) -> Result<Self> {
        self.differentiate("vjp", runnel_gradient::vjp, options, extensions)
    }

    /// [`Self::vjp`] of a function whose one float result is a real scalar, for the cotangent 1.
    /// It takes the same arguments as that function.
    pub fn grad(&self, options: &Options, extensions: &Extensions) -> Result<Self> {
        self.differentiate("grad", runnel_gradient::grad, options, extensions)
    }

    fn differentiate(
        &self,
        name: &str,
        transform: Transform,
        options: &Options,
        extensions: &Extensions,
    ) -> Result<Self> {
        let mut chosen = runnel_gradient::Options::default();
        chosen.entry = self.entry(options)?.name().into();
        chosen.input_types = options.input_types.clone().unwrap_or_default();
        chosen.custom_gradients = extensions.gradients();
        let mut ir = self.ir().clone();
        pipeline::keep_only(&mut ir, &chosen.entry);
        pipeline::guarded(|| Ok(transform(&mut ir, &chosen)?))?;
        let choices = (&chosen.entry, &chosen.input_types, &chosen.custom_gradients);
        self.derive(&format!("{name} {choices:?}"), ir)
    }
}
