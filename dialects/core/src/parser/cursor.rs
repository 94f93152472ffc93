//! Tokens, lists and errors.

use pest::Parser as _;
use pest::error::InputLocation;
use runnel_tensor::{ElementType, Scalar};

use super::grammar::{Grammar, Rule};
use super::{Node, Parser};
use crate::ir::spelling::is_name_character;
use crate::{Diagnostic, Location, Module, Registry};

impl<'a> Parser<'a> {
    /// The module that is being built, in which hand-written syntax can make values.
    pub fn module(&mut self) -> &mut Module {
        &mut self.module
    }

    /// The ops that are known.
    pub fn registry(&self) -> &'a Registry {
        self.registry
    }

    /// The location of the next token.
    pub fn location(&self) -> Location {
        Location::in_source(&self.source, self.offset)
    }

    /// An error at the next token, which says that `what` was expected there.
    pub fn expected(&self, what: &str) -> Diagnostic {
        self.expected_at(self.offset, what)
    }

    fn expected_at(&self, offset: usize, what: &str) -> Diagnostic {
        if offset < self.text.len() {
            return self.error_at(offset, format!("expected {what}"));
        }
        self.error_at(self.text.trim_end().len(), format!("expected {what}, but the file ends"))
    }

    pub(super) fn error_at(&self, offset: usize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&Location::in_source(&self.source, offset), message)
    }

    /// Moves past `length` bytes, and then past any spaces and comments.
    pub(super) fn advance(&mut self, length: usize) {
        let mut rest = self.text[self.offset + length..].trim_ascii_start();
        while rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_ascii_start());
        }
        self.offset = self.text.len() - rest.len();
    }

    /// Matches `rule` in `text`, which starts at `base`. A failure gives its offset.
    pub(super) fn match_in(rule: Rule, text: &'a str, base: usize) -> Result<Node<'a>, usize> {
        match Grammar::parse(rule, text) {
            Ok(mut pairs) => pairs.next().map(|pair| Node { pair, base }).ok_or(base),
            Err(error) => match error.location {
                InputLocation::Pos(offset) | InputLocation::Span((offset, _)) => Err(base + offset),
            },
        }
    }

    /// Matches `rule` at the cursor and moves past it.
    pub(super) fn rule(&mut self, rule: Rule, what: &str) -> Result<Node<'a>, Diagnostic> {
        match Self::match_in(rule, &self.text[self.offset..], self.offset) {
            Ok(node) => {
                self.advance(node.pair.as_span().end());
                Ok(node)
            }
            Err(offset) if offset == self.offset => Err(self.expected(what)),
            Err(offset) => Err(self.error_at(offset, format!("invalid syntax in {what}"))),
        }
    }

    /// Whether the next token is the keyword or punctuation `token`.
    pub fn peek(&self, token: &str) -> bool {
        self.text[self.offset..].strip_prefix(token).is_some_and(|rest| {
            !(token.ends_with(is_name_character) && rest.starts_with(is_name_character))
        })
    }

    /// Moves past `token` if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    /// Moves past all of `tokens` if they are next, and otherwise past none.
    pub(crate) fn eat_all(&mut self, tokens: &[&str]) -> bool {
        let start = self.offset;
        let found = tokens.iter().all(|token| self.eat(token));
        if !found {
            self.offset = start;
        }
        found
    }

    /// Moves past `token`, which must be next.
    pub fn expect(&mut self, token: &str) -> Result<(), Diagnostic> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    pub(super) fn expect_end(&self) -> Result<(), Diagnostic> {
        if self.offset == self.text.len() { Ok(()) } else { Err(self.expected("nothing more")) }
    }

    /// Reads items between commas, from `open` to `close`.
    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("',' or '{close}'")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Reads a bare word.
    pub fn identifier(&mut self) -> Result<&'a str, Diagnostic> {
        Ok(self.rule(Rule::identifier, "a name")?.text())
    }

    /// Reads `@name`, and gives the name.
    pub fn symbol(&mut self) -> Result<String, Diagnostic> {
        let node = self.rule(Rule::symbol, "a symbol such as @main")?;
        self.name_of(&node.child(0))
    }

    /// Reads a number of type `ty`.
    pub fn scalar(&mut self, ty: ElementType) -> Result<Scalar, Diagnostic> {
        let node = self.rule(Rule::number, "a number")?;
        self.scalar_of(&node, ty)
    }

    /// Reads an integer.
    pub fn integer(&mut self) -> Result<i64, Diagnostic> {
        Ok(self.scalar(ElementType::I64)?.to_int() as i64)
    }

    /// Reads `[1, 2]`.
    pub fn integers(&mut self) -> Result<Vec<i64>, Diagnostic> {
        self.list("[", "]", Self::integer)
    }

    /// Reads balanced text in angle brackets, and gives it as the attribute `#name<text>`.
    pub fn attribute_body(&mut self, name: &str) -> Result<crate::Attribute, Diagnostic> {
        let body = self.rule(Rule::body, "'<'")?;
        self.dialect_attribute(name, &body)
    }
}
