//! Splits pipeline and schedule text into tokens, and writes names and strings that read back.

use std::fmt;

use logos::Logos;

use crate::diagnostic::{Diagnostic, Span, refuse};
use crate::ir::Name;

/// The longest source text, in bytes.
pub const MAX_SOURCE_BYTES: usize = 8 << 20;

/// Words that are never names unless quoted. `input`, `output`, `param`, `table` and `schedule` are
/// not among them, since people like to call things so.
pub const KEYWORDS: [&str; 13] = [
    "def", "else", "estimate", "false", "for", "if", "in", "let", "like", "over", "require", "true", "where",
];

/// An alias, since `logos` takes any lifetime in a token for that of the source.
pub type Symbol = &'static str;

#[derive(Clone, Debug, PartialEq, Logos)]
#[logos(skip r"[\s\u{200b}\u{feff}]+")]
#[logos(skip r"#[^\r\n]*")]
pub enum Token {
    /// A keyword or a bare name.
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*", |lexer| Name::from(lexer.slice()))]
    Word(Name),
    /// A name in backticks, which may hold anything.
    #[regex(r"`([^`\\\n]|\\.)*`", |lexer| unescape(lexer.slice()).as_deref().map(Name::from))]
    Quoted(Name),
    /// A string in double quotes.
    #[regex(r#""([^"\\\n]|\\.)*""#, |lexer| unescape(lexer.slice()))]
    Text(String),
    #[regex(r"[0-9][0-9_]*", |lexer| lexer.slice().replace('_', "").parse::<u64>().ok())]
    #[regex(r"0x[0-9a-fA-F_]+", |lexer| u64::from_str_radix(&lexer.slice()[2..].replace('_', ""), 16).ok())]
    Int(u64),
    #[regex(r"[0-9]+\.[0-9]+([eE][+-]?[0-9]+)?", float)]
    #[regex(r"[0-9]+[eE][+-]?[0-9]+", float)]
    Float(f64),
    /// An operator or punctuation.
    #[regex(r"[-+*/<>=!]=?|\.\.=?|<<|>>|&&|\|\||[%&|^~.,:;()\[\]{}]", |lexer| Name::from(lexer.slice()).as_str())]
    Symbol(Symbol),
    /// Follows the last token.
    End,
}

impl Token {
    /// Whether this is the symbol or the bare word `text`.
    pub fn is(&self, text: &str) -> bool {
        match self {
            Token::Word(word) => word.as_str() == text,
            Token::Symbol(symbol) => *symbol == text,
            _ => false,
        }
    }

    /// The name that this is, unless it is a keyword or something else.
    pub fn name(&self) -> Option<Name> {
        match self {
            Token::Word(word) if !KEYWORDS.contains(&word.as_str()) => Some(*word),
            Token::Quoted(name) => Some(*name),
            _ => None,
        }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Word(name) | Token::Quoted(name) => write!(f, "`{name}`"),
            Token::Text(_) => write!(f, "a string"),
            Token::Int(value) => write!(f, "`{value}`"),
            Token::Float(value) => write!(f, "`{value:?}`"),
            Token::Symbol(symbol) => write!(f, "`{symbol}`"),
            Token::End => write!(f, "the end of the file"),
        }
    }
}

/// The tokens of `source`, the last of which is [`Token::End`].
pub fn lex(source: &str) -> Result<Vec<(Token, Span)>, Diagnostic> {
    if source.len() > MAX_SOURCE_BYTES {
        refuse!("the file has {} bytes, and the limit is {MAX_SOURCE_BYTES}", source.len());
    }
    let mut tokens: Vec<(Token, Span)> = Vec::new();
    for (token, span) in Token::lexer(source).spanned() {
        let token = token.map_err(|()| bad_token(source, span.start))?;
        tokens.push((token, span));
    }
    let end = tokens.last().map_or(0, |(_, span)| span.end);
    tokens.push((Token::End, end..end));
    Ok(tokens)
}

fn bad_token(source: &str, start: usize) -> Diagnostic {
    let first = source[start..].chars().next().unwrap_or_default();
    let diagnostic = match first {
        '`' | '"' => Diagnostic::error("this quote is not closed on its line, or holds an unknown escape")
            .note(r#"the escapes are \\, \`, \", \n and \u{hex}"#),
        '0'..='9' => Diagnostic::error("this number is too large"),
        _ => Diagnostic::error(format!("unexpected character {first:?}")).help(match first {
            '?' => "write `c ? a : b` as `select(c, a, b)`",
            '\'' | '‘' | '’' | '“' | '”' => {
                "a string goes in straight double quotes, and a name in backticks"
            }
            '−' | '–' | '—' => "this is a typographic dash: type `-`",
            '\u{1b}' => "this starts a terminal's colour code: remove it",
            _ if first.is_control() => "this is a control character, which editors may not show: remove it",
            _ => "write a name with unusual characters in backticks; comments start with `#`",
        }),
    };
    diagnostic.at(start..start + first.len_utf8())
}

fn float(lexer: &mut logos::Lexer<'_, Token>) -> Option<f64> {
    lexer.slice().parse().ok().filter(|value: &f64| value.is_finite())
}

fn unescape(quoted: &str) -> Option<String> {
    let mut text = String::new();
    let mut chars = quoted[1..quoted.len() - 1].chars();
    while let Some(next) = chars.next() {
        text.push(match next {
            '\\' => match chars.next()? {
                'n' => '\n',
                'u' => {
                    let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
                    chars = rest.chars();
                    char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
                }
                escaped @ ('\\' | '`' | '"') => escaped,
                _ => return None,
            },
            plain => plain,
        });
    }
    Some(text)
}

/// `text` between two `delimiter`s: a backtick for a name, a double quote for a string.
pub fn escape(text: &str, delimiter: char) -> String {
    let mut quoted = String::from(delimiter);
    for next in text.chars() {
        match next {
            '\n' => quoted.push_str("\\n"),
            _ if next == '\\' || next == delimiter => quoted.extend(['\\', next]),
            _ if next.is_control() => quoted.extend(next.escape_unicode()),
            _ => quoted.push(next),
        }
    }
    quoted.push(delimiter);
    quoted
}

/// `name` as source text: in backticks if it needs them.
pub fn quote(name: &str) -> String {
    let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
    if is_word && !KEYWORDS.contains(&name) { name.to_owned() } else { escape(name, '`') }
}
