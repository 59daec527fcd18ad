//! From an expression's text to its tree.

use winnow::ascii::{alpha1, digit1, float, multispace0};
use winnow::combinator::{
    alt, cut_err, delimited, eof, fail, opt, peek, preceded, repeat, separated, terminated,
};
use winnow::error::{ContextError, ErrMode, StrContext, StrContextValue};
use winnow::token::{one_of, take_till, take_while};
use winnow::{ModalResult, Parser};

use crate::network::{Nanos, duration};
use crate::text::quoted;

pub const MOST_BYTES: usize = 1000;
pub const DEEPEST: usize = 32;

#[derive(Clone, Debug)]
pub struct Syntax<'a> {
    /// The text from its start on.
    pub at: &'a str,
    pub form: Form<'a>,
}

#[derive(Clone, Debug)]
pub enum Form<'a> {
    Number(f64),
    Duration(Nanos),
    Name(&'a str),
    /// A function.
    Call(&'a str, Vec<Syntax<'a>>),
    /// Operands with operators between them. It is flat, so that only brackets deepen the tree.
    Chain(Box<Syntax<'a>>, Vec<(&'a str, Syntax<'a>)>),
}

/// Says what is wrong with `text` where `rest` of it is left.
pub fn error_at(text: &str, rest: &str, cause: impl std::fmt::Display) -> String {
    match text[..text.len() - rest.len()].chars().count() + 1 {
        _ if rest.is_empty() => format!("at its end, {cause}"),
        column => format!(
            "at character {column}, {}, {cause}",
            quoted(&rest[..rest.floor_char_boundary(20)])
        ),
    }
}

pub fn parse(text: &str) -> Result<Syntax<'_>, String> {
    let outside_names = text.split('`').step_by(2).flat_map(str::bytes);
    let mut depths = outside_names.scan(0, |depth: &mut usize, byte| {
        *depth = depth.saturating_add_signed(isize::from(byte == b'(') - isize::from(byte == b')'));
        Some(*depth)
    });
    if text.len() > MOST_BYTES || depths.any(|depth| depth > DEEPEST) {
        return Err(format!(
            "an expression may have {MOST_BYTES} bytes, and brackets {DEEPEST} deep"
        ));
    }
    let end = cut_err(eof)
        .context(expected("an operator. A path that is not a plain name goes in `backticks`"));
    terminated(sum, end).parse(text).map_err(|error| {
        let wanted = error.inner().context().next().map_or(String::new(), ToString::to_string);
        error_at(
            text,
            &text[error.offset()..],
            format_args!("expected {}", wanted.trim_start_matches("expected ")),
        )
    })
}

fn expected(what: &'static str) -> StrContext {
    StrContext::Expected(StrContextValue::Description(what))
}

fn sum<'a>(input: &mut &'a str) -> ModalResult<Syntax<'a>> {
    chain(input, ['+', '-'], product)
}

fn product<'a>(input: &mut &'a str) -> ModalResult<Syntax<'a>> {
    chain(input, ['*', '/'], signed)
}

/// Operands with operators between them, taken from the left.
fn chain<'a>(
    input: &mut &'a str,
    operators: [char; 2],
    operand: fn(&mut &'a str) -> ModalResult<Syntax<'a>>,
) -> ModalResult<Syntax<'a>> {
    let first = operand(input)?;
    let rest: Vec<_> = repeat(0.., (one_of(operators).take(), operand)).parse_next(input)?;
    Ok(match rest.is_empty() {
        true => first,
        false => Syntax { at: first.at, form: Form::Chain(first.into(), rest) },
    })
}

fn signed<'a>(input: &mut &'a str) -> ModalResult<Syntax<'a>> {
    let minus = delimited(multispace0, opt('-'), multispace0).parse_next(input)?;
    let at = *input;
    let bracketed = delimited('(', sum, closing()).map(|inner| inner.form);
    let quoted = delimited('`', take_till(0.., '`'), cut_err('`').context(expected("a closing `")));
    let nothing = cut_err(fail).context(expected("a number, a field, a function or ("));
    let forms = alt((number, bracketed, quoted.map(Form::Name), name_or_call, nothing));
    let operand = Syntax { at, form: terminated(forms, multispace0).parse_next(input)? };
    let zero = Syntax { at, form: Form::Number(0.0) };
    Ok(if minus.is_some() {
        Syntax { at, form: Form::Chain(zero.into(), vec![("-", operand)]) }
    } else {
        operand
    })
}

fn closing<'a>() -> impl Parser<&'a str, char, ErrMode<ContextError>> {
    cut_err(')').context(expected("an operator or )"))
}

fn number<'a>(input: &mut &'a str) -> ModalResult<Form<'a>> {
    let form = |((number, unit), text): ((f64, Option<&str>), &str)| match unit {
        Some(_) => duration(text).ok().map(|duration| Form::Duration(duration.as_nanos() as Nanos)),
        None => number.is_finite().then_some(Form::Number(number)),
    };
    let number = cut_err((float, opt(alpha1)).with_taken().verify_map(form));
    preceded(
        peek((opt('.'), digit1)),
        number.context(expected("a finite number, or a duration such as 10m")),
    )
    .parse_next(input)
}

fn name_or_call<'a>(input: &mut &'a str) -> ModalResult<Form<'a>> {
    let name = take_while(1.., |letter: char| letter.is_alphanumeric() || "_.".contains(letter))
        .parse_next(input)?;
    let none = preceded(multispace0, ')').map(|_| Vec::new());
    let arguments = alt((none, terminated(separated(1.., sum, ','), closing())));
    let arguments = opt(preceded((multispace0, '('), arguments)).parse_next(input)?;
    Ok(arguments.map_or(Form::Name(name), |arguments| Form::Call(name, arguments)))
}
