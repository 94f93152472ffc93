//! What can be wrong with a routine or a call.

/// A routine that cannot be read, or a call that does not suit its routine.
///
/// The numbers in the operands never cause one: a factorisation that fails says so in its results.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Text that describes no routine.
    #[error("`{text}` is not a library routine: {reason}")]
    Text {
        /// The text.
        text: String,
        /// What is wrong with it.
        reason: String,
    },
    /// Operand types that the routine does not take.
    #[error("{routine} {reason}")]
    Operands {
        /// The routine, as text.
        routine: String,
        /// The broken constraint.
        reason: String,
    },
    /// An option of a LAPACK call that is missing or has no meaning.
    #[error(
        "`{target}` needs the option `{option}` to be the code of one of the letters {letters}"
    )]
    LapackOption {
        /// The name of the call.
        target: String,
        /// The name of the option.
        option: &'static str,
        /// The letters that are allowed.
        letters: &'static str,
    },
    /// A buffer that is missing, of the wrong size or misaligned.
    #[error("a buffer of a library call is missing, of the wrong size or misaligned")]
    Buffer,
    /// A collective that was called without the processes that take part in it.
    #[error("a collective can run only on devices")]
    Collective,
}
