//! The part of CEL that sizing a kubelet takes: numbers, comparisons, conditions and a few functions.
//!
//! A CEL library would bring a parser generator's runtime and a regex engine for what is arithmetic on six variables.

mod parse;

use std::cmp::Ordering;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Double(f64),
    Int(i64),
    List(Vec<Value>),
    Text(String),
}

#[derive(Clone, Debug)]
pub enum Expression {
    Literal(Value),
    Variable(&'static str),
    /// An operator, a function or a method, whose receiver is the first operand.
    Apply(&'static str, Vec<Expression>),
}

impl Expression {
    /// The result as a whole number. A double is truncated.
    pub fn number(&self, variables: &dyn Fn(&str) -> Option<Value>) -> Result<i64, String> {
        match self.evaluate(variables)? {
            Value::Int(number) => Ok(number),
            Value::Double(number) => truncate(number),
            other => Err(format!("the result is {}, not a number", other.kind())),
        }
    }

    fn evaluate(&self, variables: &dyn Fn(&str) -> Option<Value>) -> Result<Value, String> {
        let (operator, operands) = match self {
            Self::Literal(value) => return Ok(value.clone()),
            Self::Variable(name) => return variables(name).ok_or_else(|| format!("{name} is not known")),
            Self::Apply(operator, operands) => (*operator, &operands[..]),
        };
        let holds = |condition: &Self| match condition.evaluate(variables)? {
            Value::Bool(holds) => Ok(holds),
            other => Err(format!("{operator} does not take {}", other.kind())),
        };
        match (operator, operands) {
            ("?", [condition, yes, no]) => (if holds(condition)? { yes } else { no }).evaluate(variables),
            ("&&", [a, b]) => Ok(Value::Bool(holds(a)? && holds(b)?)),
            ("||", [a, b]) => Ok(Value::Bool(holds(a)? || holds(b)?)),
            _ => apply(operator, &operands.iter().map(|own| own.evaluate(variables)).collect::<Result<Vec<_>, _>>()?),
        }
    }
}

impl Value {
    fn kind(&self) -> &'static str {
        match self {
            Self::Bool(_) => "a bool",
            Self::Double(_) => "a double",
            Self::Int(_) => "an int",
            Self::List(_) => "a list",
            Self::Text(_) => "a string",
        }
    }

    fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.partial_cmp(b),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Double(a), Self::Int(b)) => a.partial_cmp(&(*b as f64)),
            (Self::Int(a), Self::Double(b)) => (*a as f64).partial_cmp(b),
            (Self::Int(a), Self::Int(b)) => a.partial_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.partial_cmp(b),
            _ => None,
        }
    }
}

fn truncate(number: f64) -> Result<i64, String> {
    if number.abs() < i64::MAX as f64 { Ok(number as i64) } else { Err(format!("{number} is out of range")) }
}

/// As in CEL, arithmetic does not mix ints and doubles.
fn apply(operator: &str, operands: &[Value]) -> Result<Value, String> {
    use Value::{Bool, Double, Int, List, Text};
    let checked = |result: Option<i64>| result.map(Int).ok_or("it overflows or divides by zero");
    let mismatch = || {
        let kinds: Vec<_> = operands.iter().map(Value::kind).collect();
        format!("{operator} does not take {}", kinds.join(" and "))
    };
    let order = |a: &Value, b| a.compare(b).ok_or_else(mismatch);
    Ok(match (operator, operands) {
        ("[", items) => List(items.to_vec()),
        ("!", [Bool(a)]) => Bool(!a),
        ("-", [Int(a)]) => checked(a.checked_neg())?,
        ("-", [Double(a)]) => Double(-a),
        ("+", [Int(a), Int(b)]) => checked(a.checked_add(*b))?,
        ("-", [Int(a), Int(b)]) => checked(a.checked_sub(*b))?,
        ("*", [Int(a), Int(b)]) => checked(a.checked_mul(*b))?,
        ("/", [Int(a), Int(b)]) => checked(a.checked_div(*b))?,
        ("%", [Int(a), Int(b)]) => checked(a.checked_rem(*b))?,
        ("+", [Double(a), Double(b)]) => Double(a + b),
        ("-", [Double(a), Double(b)]) => Double(a - b),
        ("*", [Double(a), Double(b)]) => Double(a * b),
        ("/", [Double(a), Double(b)]) => Double(a / b),
        ("==", [a, b]) => Bool(order(a, b)?.is_eq()),
        ("!=", [a, b]) => Bool(order(a, b)?.is_ne()),
        ("<", [a, b]) => Bool(order(a, b)?.is_lt()),
        ("<=", [a, b]) => Bool(order(a, b)?.is_le()),
        (">", [a, b]) => Bool(order(a, b)?.is_gt()),
        (">=", [a, b]) => Bool(order(a, b)?.is_ge()),
        ("in", [a, List(items)]) => Bool(items.iter().any(|item| a.compare(item) == Some(Ordering::Equal))),
        ("max", [a, b]) => (if order(a, b)?.is_ge() { a } else { b }).clone(),
        ("min", [a, b]) => (if order(a, b)?.is_le() { a } else { b }).clone(),
        ("int", [Int(a)]) => Int(*a),
        ("int", [Double(a)]) => Int(truncate(*a)?),
        ("double", [Int(a)]) => Double(*a as f64),
        ("double", [Double(a)]) => Double(*a),
        ("contains", [Text(a), Text(b)]) => Bool(a.contains(b)),
        ("endsWith", [Text(a), Text(b)]) => Bool(a.ends_with(b)),
        ("startsWith", [Text(a), Text(b)]) => Bool(a.starts_with(b)),
        _ => return Err(mismatch()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Result<i64, String> {
        let variables = |name: &str| Some(if name == "vcpus" { Value::Int(4) } else { Value::Text("m5.large".into()) });
        Expression::parse(text, &["instance_type", "vcpus"])?.number(&variables)
    }

    #[test]
    fn operators_bind_as_in_cel() {
        for (text, expected) in [
            ("1 + vcpus * 2 - 7 / 2 % 2", 8),
            ("10 - 3 - -2", 9),
            ("(1 + vcpus) * 2", 10),
            ("min(110, max(60, vcpus * 30))", 110),
            ("double(vcpus) * 0.7", 2),
            ("int(2.5e-1 * 10.0) * 2", 4),
            ("vcpus > 8 ? 1 : vcpus >= 4 ? 2 : 3", 2),
            ("true || false && false ? 1 : 0", 1),
            ("!(vcpus == 4) && 1 / 0 > 0 ? 1 : 0", 0),
            ("instance_type.startsWith('m5.') && instance_type in [\"a\", 'm5.large'] ? 1 : 0", 1),
        ] {
            assert_eq!(number(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, expected) in [
            ("cpus * 2", "cpus is not one of the variables instance_type, vcpus"),
            ("size(instance_type)", "size is not one of"),
            ("instance_type.matches('m')", "matches is not one of"),
            ("vcpus * 0.5", "* does not take an int and a double"),
            ("max(1, 2, 3)", "max does not take"),
            ("vcpus / 0", "divides by zero"),
            ("9223372036854775807 + 1", "overflows"),
            ("1.0 / 0.0", "out of range"),
            ("vcpus > 1", "not a number"),
            ("(vcpus", "expected )"),
            ("vcpus 2", "expected an operator"),
            ("'open", "not closed"),
            (&"(".repeat(999), "nested"),
            (&"1+".repeat(999), "longer"),
        ] {
            let error = number(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn no_sequence_of_tokens_panics() {
        let tokens = ["1", ".", "e", "-", "(", ")", "[", ",", "?", ":", "'", "é", "max", "in", "vcpus", "!"];
        let text = |draw: usize| (0..4).map(|place| tokens[draw >> (4 * place) & 15]).collect::<String>();
        assert!((0..1 << 16).filter(|draw| number(&text(*draw)).is_ok()).count() > 0);
    }
}
