//! A position in a list of tokens, for recursive-descent parsers.

use super::lexer::{Token, lex};
use crate::diagnostic::{Diagnostic, Span};
use crate::ir::{Name, with_stack};

/// How deep brackets, blocks and prefix operators may nest.
pub const MAX_NESTING: usize = 200;

pub struct Cursor {
    tokens: Vec<(Token, Span)>,
    position: usize,
    depth: usize,
}

impl Cursor {
    pub fn new(source: &str) -> Result<Cursor, Diagnostic> {
        Cursor::from_offset(source, 0)
    }

    /// One whose spans count from `start`.
    pub fn from_offset(source: &str, start: usize) -> Result<Cursor, Diagnostic> {
        let moved = |span: Span| start + span.start..start + span.end;
        let tokens =
            lex(source).map_err(|fault| Diagnostic { span: fault.span.clone().map(moved), ..fault })?;
        Ok(Cursor {
            tokens: tokens.into_iter().map(|(token, span)| (token, moved(span))).collect(),
            position: 0,
            depth: 0,
        })
    }

    pub fn peek(&self) -> &Token {
        self.peek_ahead(0)
    }

    pub fn peek_ahead(&self, distance: usize) -> &Token {
        self.tokens.get(self.position + distance).map_or(&Token::End, |(token, _)| token)
    }

    pub fn at_end(&self) -> bool {
        *self.peek() == Token::End
    }

    /// The span of the next token.
    pub fn span(&self) -> Span {
        self.tokens[self.position].1.clone()
    }

    /// The span from the byte `start` to the end of the last token taken.
    pub fn span_from(&self, start: usize) -> Span {
        start..self.tokens[self.position.saturating_sub(1)].1.end.max(start)
    }

    /// Takes the next token. [`Token::End`] repeats.
    pub fn advance(&mut self) -> Token {
        let token = self.peek().clone();
        self.position += usize::from(token != Token::End);
        token
    }

    /// Takes the symbol or word `text` if it is next.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().is(text);
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<(), Diagnostic> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    /// Says that the next token is not what was `wanted`.
    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        let error = Diagnostic::error(format!("expected {wanted}, found {}", self.peek())).at(self.span());
        Diagnostic { help: self.habit().map(String::from), ..error }
    }

    /// The way out, if the tokens here look like a habit from C or Python.
    fn habit(&self) -> Option<&'static str> {
        let behind =
            |distance| self.position.checked_sub(distance).map_or(&Token::End, |at| &self.tokens[at].0);
        let is_near = |word: &&str| behind(1).is(word) || self.peek().is(word);
        Some(match [behind(2), behind(1), self.peek(), self.peek_ahead(1)] {
            [_, Token::Symbol("*"), Token::Symbol("*"), _] => "write `a ** b` as `pow(a, b)`",
            [_, Token::Symbol("/"), Token::Symbol("/" | "*"), _]
            | [.., Token::Symbol("/"), Token::Symbol("/" | "*")] => {
                "comments start with `#`, and `/` on integers rounds down"
            }
            [.., Token::Symbol("."), Token::Int(_)] | [Token::Int(_), Token::Symbol("."), ..] => {
                "a float has digits on both sides of its point, as in `0.5` and `2.0`"
            }
            [Token::Float(_), suffix, ..] | [_, Token::Float(_), suffix, _] if suffix.is("f") => {
                "a literal takes the type beside it, and has no suffix"
            }
            _ if ["and", "or", "not"].iter().any(is_near) => "write `&&`, `||` and `!` for and, or and not",
            _ if self.peek().is("else") => "write `a if c else b` as `select(c, a, b)`",
            _ => return None,
        })
    }

    /// Takes a bare or quoted name.
    pub fn name(&mut self) -> Result<Name, Diagnostic> {
        let name = self.peek().name().ok_or_else(|| match self.peek() {
            Token::Word(_) => self.unexpected("a name").help("a keyword is a name when it is in backticks"),
            _ => self.unexpected("a name"),
        })?;
        self.advance();
        Ok(name)
    }

    /// Takes a string.
    pub fn text(&mut self) -> Result<String, Diagnostic> {
        let Token::Text(text) = self.peek().clone() else { return Err(self.unexpected("a string")) };
        self.advance();
        Ok(text)
    }

    /// Takes items with commas between them, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Cursor) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.peek().is(close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// Takes `{ ... }`, and returns a cursor over what is between the braces.
    pub fn braced(&mut self) -> Result<Cursor, Diagnostic> {
        let opening = self.span();
        self.expect("{")?;
        let (start, mut open) = (self.position, 1);
        while open > 0 {
            match self.advance() {
                Token::End => return Err(Diagnostic::error("this `{` is never closed").at(opening)),
                token => open += i32::from(token.is("{")) - i32::from(token.is("}")),
            }
        }
        let mut tokens = self.tokens[start..self.position].to_vec();
        tokens[self.position - start - 1].0 = Token::End;
        Ok(Cursor { tokens, position: 0, depth: 0 })
    }

    /// Runs `parse` one level of nesting further in.
    pub fn nested<T>(
        &mut self,
        parse: impl FnOnce(&mut Cursor) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        if self.depth == MAX_NESTING {
            return Err(Diagnostic::error(format!("this is nested more than {MAX_NESTING} deep"))
                .at(self.span())
                .help("name some of the inner parts"));
        }
        self.depth += 1;
        let parsed = with_stack(|| parse(self));
        self.depth -= 1;
        parsed
    }
}
