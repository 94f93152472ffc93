//! Routines as text: `name` or `name(key=value, ...)`.

use std::fmt;
use std::str::FromStr;

use crate::{Error, FftKind, Routine, Transpose};

/// The value of a parameter, as text.
trait Parameter: Sized {
    fn print(&self) -> String;
    fn parse(text: &str) -> Option<Self>;
}

impl Parameter for bool {
    fn print(&self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Parameter for usize {
    fn print(&self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl<T: Parameter> Parameter for Vec<T> {
    fn print(&self) -> String {
        format!("[{}]", self.iter().map(T::print).collect::<Vec<_>>().join(","))
    }

    fn parse(text: &str) -> Option<Self> {
        let items = text.strip_prefix('[')?.strip_suffix(']')?;
        items.split_terminator(',').map(|item| T::parse(item.trim())).collect()
    }
}

impl Parameter for Option<usize> {
    fn print(&self) -> String {
        self.map_or_else(|| "none".into(), |value| value.print())
    }

    fn parse(text: &str) -> Option<Self> {
        if text == "none" { Some(None) } else { text.parse().ok().map(Some) }
    }
}

macro_rules! keywords {
    ($ty:ident { $($variant:ident $word:literal),* }) => {
        impl Parameter for $ty {
            fn print(&self) -> String {
                match self { $(Self::$variant => $word.to_owned(),)* }
            }

            fn parse(text: &str) -> Option<Self> {
                match text { $($word => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

keywords!(FftKind { Fft "fft", Ifft "ifft", Rfft "rfft", Irfft "irfft" });
keywords!(Transpose { None "none", Transpose "transpose", Adjoint "adjoint" });

/// The `key=value` pairs that have not been read yet.
struct Parameters<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Parameters<'a> {
    fn split(list: &'a str) -> Result<Self, String> {
        let mut in_brackets = false;
        let separates = |character| {
            in_brackets = character == '[' || in_brackets && character != ']';
            character == ',' && !in_brackets
        };
        let pairs = list.trim().split_terminator(separates).map(|pair| {
            let (key, value) = pair.split_once('=').ok_or("expected `key=value`")?;
            Ok((key.trim(), value.trim()))
        });
        pairs.collect::<Result<_, String>>().map(Self)
    }

    fn take<T: Parameter>(&mut self, key: &str) -> Result<T, String> {
        let position = self.0.iter().position(|pair| pair.0 == key);
        let (_, value) = self.0.remove(position.ok_or_else(|| format!("`{key}` is missing"))?);
        T::parse(value).ok_or_else(|| format!("`{key}` cannot be `{value}`"))
    }
}

macro_rules! syntax {
    ($($variant:ident $name:literal { $($field:ident),* })*) => {
        impl Routine {
            /// The name, without the parameters.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant { .. } => $name,)* }
            }

            fn printed_parameters(&self) -> Vec<String> {
                match self {
                    $(Self::$variant { $($field),* } => {
                        vec![$(format!("{}={}", stringify!($field), $field.print())),*]
                    })*
                }
            }

            fn from_parameters(name: &str, parameters: &mut Parameters) -> Result<Self, String> {
                match name {
                    $($name => Ok(Self::$variant {
                        $($field: parameters.take(stringify!($field))?),*
                    }),)*
                    _ => Err(format!("the routines are {}", [$($name),*].join(", "))),
                }
            }
        }
    };
}

syntax! {
    Fft "fft" { kind, length }
    Argsort "argsort" {}
    TopK "top_k" { k }
    Cholesky "cholesky" { lower }
    TriangularSolve "triangular_solve" { left_side, lower, unit_diagonal, transpose }
    Potrf "potrf" { lower }
    Getrf "getrf" {}
    Geqrf "geqrf" {}
    Geqp3 "geqp3" {}
    Orgqr "orgqr" {}
    Syevd "syevd" { lower, vectors }
    Geev "geev" { left, right }
    Gesdd "gesdd" { vectors, full }
    ProcessId "process_id" {}
    Exchange "exchange" { tag, count, sources }
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.printed_parameters().as_slice() {
            [] => f.write_str(self.name()),
            parameters => write!(f, "{}({})", self.name(), parameters.join(", ")),
        }
    }
}

fn parse(text: &str) -> Result<Routine, String> {
    let (name, list) = match text.trim().split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')').ok_or("expected `)` at the end")?),
        None => (text, ""),
    };
    let mut parameters = Parameters::split(list)?;
    let routine = Routine::from_parameters(name.trim(), &mut parameters)?;
    match parameters.0.first() {
        Some((key, _)) => Err(format!("`{key}` is unknown or repeated")),
        None => Ok(routine),
    }
}

impl FromStr for Routine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).map_err(|reason| Error::Text { text: text.to_owned(), reason })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_round_trips() {
        for text in [
            "fft(kind=rfft, length=[8,4])",
            "argsort",
            "exchange(tag=0, count=1, sources=[none,0])",
            "triangular_solve(left_side=true, lower=false, unit_diagonal=false, transpose=adjoint)",
            "gesdd(vectors=true, full=false)",
        ] {
            assert_eq!(text.parse::<Routine>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn bad_text_says_what_is_wrong() {
        assert_eq!(parse("top_k"), Err("`k` is missing".into()));
        assert_eq!(parse("top_k(k=-1)"), Err("`k` cannot be `-1`".into()));
        assert_eq!(parse("top_k(k=1, k=2)"), Err("`k` is unknown or repeated".into()));
        assert_eq!(parse("top_k(k=1"), Err("expected `)` at the end".into()));
    }
}
