//! Reads an expression by recursive descent.

use super::{Expression, Value};

/// From the loosest to the tightest. An operator comes before any that it begins with.
const OPERATORS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "in"], &["+", "-"], &["*", "/", "%"]];
const FUNCTIONS: [&str; 4] = ["double", "int", "max", "min"];
const METHODS: [&str; 3] = ["contains", "endsWith", "startsWith"];
/// Together these bound the stack that parsing and evaluating take.
const MAX_DEPTH: u32 = 32;
const MAX_BYTES: usize = 1024;

type Parsed = Result<Expression, String>;

impl Expression {
    pub fn parse(text: &str, variables: &[&'static str]) -> Parsed {
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes"));
        }
        let mut parser = Parser { rest: text, variables, depth: 0 };
        let expression = parser.conditional()?;
        if parser.rest.trim().is_empty() { Ok(expression) } else { Err(parser.expected("an operator")) }
    }
}

struct Parser<'a> {
    rest: &'a str,
    variables: &'a [&'static str],
    depth: u32,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at {rest:?}"),
        }
    }

    fn take_while(&mut self, mut belongs: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn name(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err("it is nested too deeply".into());
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn conditional(&mut self) -> Parsed {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let yes = self.binary(0)?;
        self.expect(":")?;
        Ok(Expression::Apply("?", vec![condition, yes, self.nested(Self::conditional)?]))
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = Expression::Apply(operator, vec![left, self.binary(level + 1)?]);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        if let Some(operator) = ["!", "-"].into_iter().find(|operator| self.eat(operator)) {
            return Ok(Expression::Apply(operator, vec![self.nested(Self::unary)?]));
        }
        let mut receiver = self.primary()?;
        while self.eat(".") {
            let method = known(self.name(), "methods", &METHODS)?;
            self.expect("(")?;
            receiver = self.operands(method, vec![receiver], ")")?;
        }
        Ok(receiver)
    }

    fn primary(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.nested(Self::conditional)?;
            return self.expect(")").map(|()| inner);
        }
        if self.eat("[") {
            return self.operands("[", Vec::new(), "]");
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let text = self.take_while(|c| !quote.contains(c) && c != '\\');
            let closed = self.eat(quote).then(|| Expression::Literal(Value::Text(text.into())));
            return closed.ok_or_else(|| "a string is not closed, or holds a backslash".into());
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        match self.name() {
            "" => Err(self.expected("a value")),
            name @ ("true" | "false") => Ok(Expression::Literal(Value::Bool(name == "true"))),
            name if self.eat("(") => self.operands(known(name, "functions", &FUNCTIONS)?, Vec::new(), ")"),
            name => known(name, "variables", self.variables).map(Expression::Variable),
        }
    }

    fn number(&mut self) -> Parsed {
        let mut last = ' ';
        let text = self.take_while(|c| {
            let follows_exponent = matches!(std::mem::replace(&mut last, c), 'e' | 'E');
            c.is_ascii_alphanumeric() || c == '.' || (follows_exponent && matches!(c, '+' | '-'))
        });
        let value = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Double));
        value.map(Expression::Literal).map_err(|_| format!("{text} is not a number"))
    }

    fn operands(&mut self, operator: &'static str, mut operands: Vec<Expression>, end: &str) -> Parsed {
        while !self.eat(end) {
            operands.push(self.nested(Self::conditional)?);
            if !self.eat(",") {
                self.expect(end)?;
                break;
            }
        }
        Ok(Expression::Apply(operator, operands))
    }
}

fn known(name: &str, kind: &str, names: &[&'static str]) -> Result<&'static str, String> {
    let unknown = || format!("{name} is not one of the {kind} {}", names.join(", "));
    names.iter().copied().find(|known| *known == name).ok_or_else(unknown)
}
