//! The grammar. Line breaks mean nothing: no statement can be mistaken for the rest of another.

use super::cursor::Cursor;
use super::lexer::Token;
use super::syntax::{
    Binder, Def, Define, Domain, Identifier, Member, OutputShape, Path, Statement, StatementKind, Term,
    TermKind,
};
use crate::diagnostic::Diagnostic;
use crate::ir::Scalar;

type Parsed<T> = Result<T, Diagnostic>;

/// The infix operators from the loosest to the tightest, as in Rust.
const INFIX: [&[&str]; 9] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// The precedence of comparisons, which do not chain.
pub const COMPARISON: usize = 2;

/// How tightly an infix operator binds.
pub fn precedence(symbol: &str) -> Option<usize> {
    INFIX.iter().position(|level| level.contains(&symbol))
}

impl Cursor {
    /// The statements of a file, and the contents of its `schedule` block.
    pub fn file(&mut self) -> Parsed<(Vec<Statement>, Option<Cursor>)> {
        let (mut statements, mut schedule) = (Vec::new(), None);
        while !self.at_end() {
            let span = self.span();
            if self.peek_ahead(1).is("{") && self.eat("schedule") {
                if schedule.replace(self.braced()?).is_some() {
                    return Err(Diagnostic::error("a file has one `schedule` block at most").at(span));
                }
            } else {
                statements.push(self.statement()?);
            }
        }
        Ok((statements, schedule))
    }

    fn statement(&mut self) -> Parsed<Statement> {
        let start = self.span().start;
        let declares = matches!(self.peek_ahead(1), Token::Word(_) | Token::Quoted(_));
        let kind = match () {
            () if declares && self.eat("input") => self.input(false)?,
            () if declares && self.eat("constant") => self.expect("input").and_then(|_| self.input(true))?,
            () if declares && self.eat("param") => self.param()?,
            () if declares && self.eat("table") => self.table()?,
            () if declares && self.eat("output") => self.output()?,
            () if matches!(self.peek_ahead(1), Token::Text(_)) && self.eat("import") => {
                StatementKind::Import(self.text()?)
            }
            () if self.eat("def") => StatementKind::Def(self.def()?),
            () if self.eat("require") => self.require()?,
            () if self.eat("for") => StatementKind::For { binder: self.binder()?, body: self.block()? },
            () if self.eat("if") => self.conditional()?,
            () => self.definition()?,
        };
        let span = self.span_from(start);
        self.eat(";");
        Ok(Statement { kind, span })
    }

    fn block(&mut self) -> Parsed<Vec<Statement>> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.eat("}") {
            if self.at_end() {
                return Err(self.unexpected("`}`"));
            }
            statements.push(self.nested(Cursor::statement)?);
        }
        Ok(statements)
    }

    fn input(&mut self, is_constant: bool) -> Parsed<StatementKind> {
        let (name, ty) = self.typed_name()?;
        self.expect("[")?;
        let dims = self.list("]", |cursor| Ok((cursor.identifier()?, cursor.clause("=")?)))?;
        Ok(StatementKind::Input { name, ty, dims, is_constant, estimate: self.clause("estimate")? })
    }

    fn param(&mut self) -> Parsed<StatementKind> {
        let (name, ty) = self.typed_name()?;
        Ok(StatementKind::Param { name, ty, default: self.clause("=")? })
    }

    fn table(&mut self) -> Parsed<StatementKind> {
        let (name, ty) = self.typed_name()?;
        let shape = self.term()?;
        self.expect("=")?;
        Ok(StatementKind::Table { name, ty, shape, values: self.term()? })
    }

    fn typed_name(&mut self) -> Parsed<(Path, Identifier)> {
        let name = self.path()?;
        self.expect(":")?;
        Ok((name, self.identifier()?))
    }

    fn output(&mut self) -> Parsed<StatementKind> {
        let name = self.path()?;
        let site = if self.eat("(") { Some(self.list(")", Cursor::term)?) } else { None };
        let shape = OutputShape { like: self.clause("like")?, estimate: self.clause("estimate")? };
        match site {
            Some(site) => self.assignment(name, site, Some(shape)),
            None => Ok(StatementKind::Output { name, shape }),
        }
    }

    fn def(&mut self) -> Parsed<Def> {
        let name = self.identifier()?;
        self.expect("(")?;
        let parameters = self.list(")", Cursor::identifier)?;
        self.expect("=")?;
        Ok(Def { name, parameters, body: self.term()? })
    }

    fn require(&mut self) -> Parsed<StatementKind> {
        let condition = self.term()?;
        Ok(StatementKind::Require { condition, message: self.eat(",").then(|| self.text()).transpose()? })
    }

    fn conditional(&mut self) -> Parsed<StatementKind> {
        let (condition, then) = (self.term()?, self.block()?);
        let otherwise = match self.eat("else") {
            true if self.peek().is("if") => vec![self.nested(Cursor::statement)?],
            true => self.block()?,
            false => Vec::new(),
        };
        Ok(StatementKind::If { condition, then, otherwise })
    }

    fn definition(&mut self) -> Parsed<StatementKind> {
        if self.peek().name().is_none() {
            return Err(self.unexpected("a definition or a declaration"));
        }
        let name = self.path()?;
        if self.eat("=") {
            return Ok(StatementKind::Bind { name, value: self.term()? });
        }
        if !self.eat("(") {
            let openers = ["input", "output", "param", "table", "def", "require", "schedule"];
            let diagnostic = self.unexpected(&format!("`(` or `=` after `{}`", name.stem.name));
            return Err(match self.peek() {
                Token::Symbol(".") => diagnostic.help("directives go in a `schedule { }` block"),
                _ => diagnostic.suggest(&name.stem.name, openers),
            });
        }
        let site = self.list(")", Cursor::term)?;
        self.assignment(name, site, None)
    }

    fn assignment(
        &mut self,
        name: Path,
        site: Vec<Term>,
        output: Option<OutputShape>,
    ) -> Parsed<StatementKind> {
        let operator = match *self.peek() {
            Token::Symbol("=") => None,
            Token::Symbol(symbol @ ("+=" | "-=" | "*=" | "/=")) => Some(&symbol[..1]),
            _ => return Err(self.unexpected("`=`")),
        };
        self.advance();
        let value = self.term()?;
        let domain = if self.eat("over") { self.domain()? } else { self.filtered(Vec::new())? };
        Ok(StatementKind::Define(Box::new(Define { name, site, operator, value, domain, output })))
    }

    /// The expression after `opener`, if that is next.
    fn clause(&mut self, opener: &str) -> Parsed<Option<Term>> {
        self.eat(opener).then(|| self.term()).transpose()
    }

    fn identifier(&mut self) -> Parsed<Identifier> {
        let (quoted, span) = (matches!(self.peek(), Token::Quoted(_)), self.span());
        Ok(Identifier { name: self.name()?, quoted, span })
    }

    fn path(&mut self) -> Parsed<Path> {
        let (stem, mut indices) = (self.identifier()?, Vec::new());
        while self.eat("[") {
            indices.push(self.term()?);
            if self.peek().is(",") {
                let help = format!("coordinates go in parentheses, as in `{}(x, y)`", stem.name);
                return Err(self.unexpected("`]`").help(help));
            }
            self.expect("]")?;
        }
        Ok(Path { span: self.span_from(stem.span.start), stem, indices })
    }

    fn binder(&mut self) -> Parsed<Binder> {
        let name = self.identifier()?;
        self.expect("in")?;
        Ok(Binder { name, range: self.term()? })
    }

    fn domain(&mut self) -> Parsed<Domain> {
        let mut binders = vec![self.binder()?];
        while self.peek_ahead(2).is("in") && self.eat(",") {
            binders.push(self.binder()?);
        }
        self.filtered(binders)
    }

    fn filtered(&mut self, binders: Vec<Binder>) -> Parsed<Domain> {
        Ok(Domain { binders, predicate: self.clause("where")? })
    }

    /// An expression.
    pub fn term(&mut self) -> Parsed<Term> {
        self.nested(|cursor| {
            let first = cursor.infix(0)?;
            let inclusive = cursor.eat("..=");
            if !inclusive && !cursor.eat("..") {
                return Ok(first);
            }
            let (start, end) = (first.span.start, Box::new(cursor.infix(0)?));
            Ok(cursor.finish(start, TermKind::Range { start: Box::new(first), end, inclusive }))
        })
    }

    fn finish(&self, start: usize, kind: TermKind) -> Term {
        Term { kind, span: self.span_from(start) }
    }

    fn operator(&self) -> Option<(&'static str, usize)> {
        let Token::Symbol(symbol) = *self.peek() else { return None };
        Some((symbol, precedence(symbol)?))
    }

    /// Operands joined by operators that bind at least as tightly as `loosest`.
    fn infix(&mut self, loosest: usize) -> Parsed<Term> {
        let mut left = self.prefix()?;
        while let Some((_, level)) = self.operator().filter(|&(_, level)| level >= loosest) {
            let mut rest = Vec::new();
            while let Some((symbol, _)) = self.operator().filter(|&(_, next)| next == level) {
                if level == COMPARISON && !rest.is_empty() {
                    let diagnostic = Diagnostic::error("comparisons do not chain").at(self.span());
                    return Err(diagnostic.help("join them with `&&`"));
                }
                self.advance();
                rest.push((symbol, self.infix(level + 1)?));
            }
            left = self.finish(left.span.start, TermKind::Infix(Box::new(left), rest));
        }
        Ok(left)
    }

    fn prefix(&mut self) -> Parsed<Term> {
        let start = self.span().start;
        if let Token::Symbol(symbol @ ("-" | "!" | "~")) = *self.peek() {
            self.advance();
            let operand = self.nested(Cursor::prefix)?;
            return Ok(self.finish(start, TermKind::Prefix(symbol, Box::new(operand))));
        }
        let kind = self.primary()?;
        let (base, mut members) = (self.finish(start, kind), Vec::new());
        while self.eat(".") {
            let member = match *self.peek() {
                Token::Int(number) => Member::Numbered(number as usize),
                Token::Word(name) | Token::Quoted(name) => Member::Named(name),
                _ => return Err(self.unexpected("a name or a number after `.`")),
            };
            members.push((member, self.span()));
            self.advance();
        }
        Ok(if members.is_empty() {
            base
        } else {
            self.finish(start, TermKind::Members(Box::new(base), members))
        })
    }

    fn primary(&mut self) -> Parsed<TermKind> {
        if self.peek().name().is_some() {
            let path = self.path()?;
            let args = self.eat("(").then(|| self.list(")", Cursor::argument)).transpose()?;
            return Ok(match args {
                Some(args) => TermKind::Call(path, args),
                None => TermKind::Path(path),
            });
        }
        let literal = match self.peek().clone() {
            Token::Int(value) => TermKind::Number(Scalar::Int(value.into())),
            Token::Float(value) => TermKind::Number(Scalar::Float(value)),
            token if token.is("true") || token.is("false") => TermKind::Bool(token.is("true")),
            _ if self.eat("(") => {
                let mut items = self.list(")", Cursor::term)?;
                return Ok(if items.len() == 1 { items.remove(0).kind } else { TermKind::List(items) });
            }
            _ if self.eat("[") => return self.bracketed(),
            _ if self.eat("let") => return self.bindings(),
            _ if self.eat("if") => return self.choice(),
            _ => return Err(self.unexpected("an expression")),
        };
        self.advance();
        Ok(literal)
    }

    fn argument(&mut self) -> Parsed<Term> {
        if !self.peek_ahead(1).is("in") {
            return self.term();
        }
        let (start, domain) = (self.span().start, self.domain()?);
        Ok(self.finish(start, TermKind::Domain(Box::new(domain))))
    }

    fn bracketed(&mut self) -> Parsed<TermKind> {
        if self.eat("]") {
            return Ok(TermKind::List(Vec::new()));
        }
        let (first, mut binders) = (self.term()?, Vec::new());
        while self.eat("for") {
            binders.push(self.binder()?);
        }
        if !binders.is_empty() {
            self.expect("]")?;
            return Ok(TermKind::Comprehension(Box::new(first), binders));
        }
        if !self.eat(",") && !self.peek().is("]") {
            return Err(self.unexpected("`,` or `]`"));
        }
        let rest = self.list("]", Cursor::term)?;
        Ok(TermKind::List(std::iter::once(first).chain(rest).collect()))
    }

    fn bindings(&mut self) -> Parsed<TermKind> {
        let mut bindings = Vec::new();
        while bindings.is_empty() || self.eat(",") {
            let name = self.identifier()?;
            self.expect("=")?;
            bindings.push((name, self.term()?));
        }
        self.expect("in")?;
        Ok(TermKind::Let(bindings, Box::new(self.term()?)))
    }

    fn choice(&mut self) -> Parsed<TermKind> {
        let (condition, then) = (Box::new(self.term()?), Box::new(self.arm()?));
        self.expect("else")?;
        let otherwise = if self.peek().is("if") { self.term()? } else { self.arm()? };
        Ok(TermKind::If { condition, then, otherwise: Box::new(otherwise) })
    }

    fn arm(&mut self) -> Parsed<Term> {
        self.expect("{")?;
        let value = self.term()?;
        self.expect("}")?;
        Ok(value)
    }
}
