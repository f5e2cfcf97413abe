//! Printing sizes as the user would write them.

use std::fmt;

use super::polynomial::{Atom, Function, Term};
use super::{Condition, Form, Relation, Size};

/// A size, a shape or a condition, printed with a kernel's own size names.
pub struct Named<'a, T: ?Sized>(pub &'a T, pub &'a [String]);

impl<T: ?Sized> Named<'_, T> {
    fn name(&self, f: &mut fmt::Formatter<'_>, name: u32) -> fmt::Result {
        match self.1.get(name as usize) {
            Some(name) => f.write_str(name),
            None => write!(f, "s{name}"),
        }
    }
}

impl Named<'_, Size> {
    fn term(&self, f: &mut fmt::Formatter<'_>, term: &Term, negated: bool) -> fmt::Result {
        let magnitude = term.coefficient.unsigned_abs();
        let scaled = magnitude != 1 || term.factors.is_empty();
        if scaled {
            write!(f, "{magnitude}")?;
        }
        let alone = !scaled && !negated && term.factors.len() == 1;
        for (position, atom) in term.factors.iter().enumerate() {
            if scaled || position > 0 {
                f.write_str(" * ")?;
            }
            match atom {
                Atom::Name(name) => self.name(f, *name)?,
                Atom::Axis(axis) => write!(f, "i{axis}")?,
                Atom::Apply(Function::Min, a, b) => write!(f, "min({}, {})", Named(a, self.1), Named(b, self.1))?,
                Atom::Apply(Function::Max, a, b) => write!(f, "max({}, {})", Named(a, self.1), Named(b, self.1))?,
                Atom::Apply(function, a, b) => {
                    let symbol = if *function == Function::Div { '/' } else { '%' };
                    let text = divided(a, symbol, b, self.1);
                    if alone { f.write_str(&text)? } else { write!(f, "({text})")? }
                }
            }
        }
        Ok(())
    }
}

fn divided(a: &Size, symbol: char, b: &Size, names: &[String]) -> String {
    let operand = |size: &Size| match size.weight() {
        1 => Named(size, names).to_string(),
        2 if size.as_atom().is_some() => Named(size, names).to_string(),
        _ => format!("({})", Named(size, names)),
    };
    format!("{} {symbol} {}", operand(a), operand(b))
}

impl fmt::Display for Named<'_, Size> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.0 {
            Form::Constant(value) => write!(f, "{value}"),
            Form::Lead(name) => f.write_str("..").and_then(|()| self.name(f, *name)),
            Form::Invalid => f.write_str("<overflow>"),
            Form::Polynomial(_) => {
                let terms = self.0.terms();
                let (added, subtracted): (Vec<_>, Vec<_>) = terms.iter().partition(|term| term.coefficient > 0);
                for (position, term) in added.iter().chain(&subtracted).enumerate() {
                    let negative = term.coefficient < 0;
                    f.write_str(match (position, negative) {
                        (0, false) => "",
                        (0, true) => "-",
                        (_, false) => " + ",
                        (_, true) => " - ",
                    })?;
                    self.term(f, term, position == 0 && negative)?;
                }
                Ok(())
            }
        }
    }
}

impl fmt::Display for Named<'_, [Size]> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> = self.0.iter().map(|size| Named(size, self.1).to_string()).collect();
        write!(f, "[{}]", sizes.join(", "))
    }
}

impl fmt::Display for Named<'_, Condition> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Condition { left, relation, right } = self.0;
        let symbol = match relation {
            Relation::Equal => "==",
            Relation::Unequal => "!=",
            Relation::AtLeast => ">=",
            Relation::MultipleOf => return write!(f, "{} == 0", divided(left, '%', right, self.1)),
        };
        write!(f, "{} {symbol} {}", Named(left, self.1), Named(right, self.1))
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Named(self, &[]))
    }
}
