//! Recognises the texts that are taken for a program, and says how to export the right one.

use crate::Diagnostic;

const EXPORT: &str = "in JAX, save the text of jax.jit(f).lower(*args).as_text(debug_info=True)";

/// `error`, with a better message if `text` failed to parse because it is something else.
pub fn explain(text: &str, mut error: Diagnostic) -> Diagnostic {
    let here = error.location.offset().and_then(|offset| text.get(offset..)).unwrap_or_default();
    if here.starts_with("__elided__") || here.starts_with("opaque<") {
        error.message = format!(
            "the data of this constant was elided when the program was printed; print it without \
             large_elements_limit or --mlir-elide-elementsattrs-if-larger: {EXPORT}"
        );
    } else if let Some(kind) = kind_of(text) {
        error.message = format!("this is {kind}; {EXPORT}");
    } else if let Some(unseen) = here.chars().take_while(|&c| c != '\n').find(|&c| is_invisible(c))
    {
        error.message += &format!("; the line has the invisible character U+{:04X}", unseen as u32);
    }
    error
}

/// Whether `c` comes unseen with text that is copied from a web page or a terminal.
fn is_invisible(c: char) -> bool {
    let has_no_width = matches!(c, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FEFF}');
    has_no_width || ((c.is_control() || c.is_whitespace()) && !c.is_ascii_whitespace())
}

fn kind_of(text: &str) -> Option<&'static str> {
    let is_code =
        |line: &&str| !(line.is_empty() || line.starts_with("//") || line.starts_with("# "));
    let line = text.lines().map(str::trim).find(is_code)?;
    let starts = |words: &[&str]| words.iter().any(|word| line.starts_with(word));
    Some(if starts(&["HloModule ", "ENTRY "]) {
        "HLO text, not StableHLO"
    } else if starts(&["{ lambda", "let "]) && line.contains("{ lambda") {
        "a jaxpr, not StableHLO"
    } else if starts(&["import ", "from ", "def ", "#!", "\"\"\""]) {
        "Python source, not StableHLO"
    } else if starts(&["'module ", "'#loc", "b'module ", "b'#loc"]) {
        "Python's repr() of a program, in quotes and with its line breaks escaped"
    } else {
        return None;
    })
}
