//! Checking a node's expressions, and adding their steps to the program.

use foldhash::HashMap;
use itertools::Itertools;

use super::program::{Operation, Output, Program, Step};
use super::syntax::{self, Form, Syntax};
use crate::hash::stable_hash;
use crate::network::{Fault, HalfLife, Network, NodeId};
use crate::text::{Name, nearest, quoted};

const MOST_REGRESSORS: usize = 8;
/// How many derived nodes may each be derived from the next.
const LONGEST_CHAIN: usize = 8;
const FUNCTIONS: [(&str, &str); 14] = [
    ("abs", "abs(x)"),
    ("log", "log(x)"),
    ("sqrt", "sqrt(x)"),
    ("min", "min(a, b)"),
    ("max", "max(a, b)"),
    ("previous", "previous(x)"),
    ("change", "change(x)"),
    ("rate", "rate(x)"),
    ("mean", "mean(x, 20) or mean(x, 10m)"),
    ("baseline", "baseline(x, 20)"),
    ("since", "since(x)"),
    ("last", "last(a, b), of fields"),
    ("hour", "hour()"),
    ("weekday", "weekday()"),
];

impl Program {
    /// Adds a node's `derive` and `follows`. `derive_of` gives any node's expression that is not yet here.
    pub(in crate::network) fn add<'a>(
        &mut self,
        network: &Network,
        node: NodeId,
        follows: &[Name],
        derive_of: &dyn Fn(NodeId) -> Option<&'a str>,
    ) -> Result<(), Fault> {
        if derive_of(node).is_none() && follows.is_empty() {
            return Ok(());
        }
        if follows.len() > MOST_REGRESSORS {
            return Err(Fault::new(
                &["follows"],
                format!("may have {MOST_REGRESSORS} expressions at most"),
            ));
        }
        let (chain, compiled) = Default::default();
        let mut compiler = Compiler { program: self, network, derive_of, node, chain, compiled };
        let value = compiler.of_node(node).map_err(|message| Fault::new(&["derive"], message))?;
        compiler.check_result(value).map_err(|message| Fault::new(&["derive"], message))?;
        let regressor = |text: &Name| {
            let step = compiler.expression(text).and_then(|step| compiler.need_number(step));
            let step = step.and_then(|step| match step == value {
                true => Err(format!(
                    "a node cannot follow itself, only its past, as in previous({text})"
                )),
                false => Ok(step),
            });
            step.map_err(|message| {
                Fault::new(&["follows"], format!("in {}: {message}", quoted(text)))
            })
        };
        let regressors = follows.iter().map(regressor).collect::<Result<_, _>>()?;
        self.outputs.push(Output {
            node,
            value,
            regressors,
            expression: derive_of(node).map(Name::from),
        });
        Ok(())
    }
}

struct Compiler<'p, 'a> {
    program: &'p mut Program,
    network: &'p Network,
    derive_of: &'p dyn Fn(NodeId) -> Option<&'a str>,
    node: NodeId,
    /// The derived nodes whose expressions are being compiled, outermost first.
    chain: Vec<NodeId>,
    /// Those that are done. To compile one again at each mention would take exponential time.
    compiled: HashMap<NodeId, usize>,
}

impl Compiler<'_, '_> {
    fn expression(&mut self, text: &str) -> Result<usize, String> {
        self.step(&syntax::parse(text)?)
            .map_err(|(rest, cause)| syntax::error_at(text, rest, cause))
    }

    /// The step that has a node's value.
    fn of_node(&mut self, node: NodeId) -> Result<usize, String> {
        let output = self.program.output(node).map(|output| &output.value);
        if let Some(&step) = output.or(self.compiled.get(&node)) {
            return Ok(step);
        }
        let name = &self.network[node].name;
        let Some(text) = (self.derive_of)(node) else { return Ok(self.given(node, name)) };
        if self.chain.contains(&node) || self.chain.len() >= LONGEST_CHAIN {
            return Err(format!(
                "{} is derived from itself, or through over {LONGEST_CHAIN} nodes",
                quoted(name)
            ));
        }
        self.chain.push(node);
        let step = self.expression(text);
        self.chain.pop();
        self.compiled.extend(step.iter().map(|&step| (node, step)));
        step.map_err(|cause| {
            if node == self.node { cause } else { format!("in {}, {cause}", quoted(name)) }
        })
    }

    fn given(&mut self, id: NodeId, name: &str) -> usize {
        self.push(&format!("`{name}"), &[], Operation::Given(id))
    }

    /// The step for an operation, which `spelling` and its `inputs` tell from any other.
    fn push(&mut self, spelling: &str, inputs: &[usize], operation: Operation) -> usize {
        let Program { steps, by_digest, .. } = self.program;
        let digests = Vec::from_iter(inputs.iter().map(|&input| steps[input].digest.to_le_bytes()));
        let digest = stable_hash(spelling.as_bytes().iter().chain(digests.as_flattened()));
        // A node that is added later can have the name of a field that is read already.
        let is_other = |&at: &usize| matches!((&steps[at].operation, &operation), (Operation::Given(a), Operation::Given(b)) if a != b);
        if let Some(known) = by_digest.get(&digest).copied().filter(|at| !is_other(at)) {
            return known;
        }
        let start = steps.last().map_or(0, |step| step.memory.end);
        let names_nothing = !matches!(operation, Operation::Given(_) | Operation::PreviousLabel(_))
            && inputs.iter().all(|&input| steps[input].names_nothing);
        self.program.remembers |=
            operation.cells() > 0 && !matches!(operation, Operation::Given(_));
        by_digest.entry(digest).or_insert(steps.len());
        steps.push(Step {
            digest,
            memory: start..start + operation.cells(),
            operation,
            names_nothing,
        });
        steps.len() - 1
    }

    fn step<'t>(&mut self, syntax: &Syntax<'t>) -> Result<usize, (&'t str, String)> {
        let here = |cause: String| (syntax.at, cause);
        match &syntax.form {
            Form::Number(number) => {
                Ok(self.push(&number.to_string(), &[], Operation::Number(*number)))
            }
            Form::Duration(_) => Err(here("a duration is only for `mean`".into())),
            Form::Name(name) => {
                match self.network.id(name).filter(|node| self.chain.last() != Some(node)) {
                    Some(node) if self.network[node].label => Err(here(format!(
                        "a label may appear only as previous({name}), or it would give itself away"
                    ))),
                    Some(node) => self.of_node(node).map_err(here),
                    None if self.is_label_field(name) => {
                        Err(here("that field is a label's, so use previous(NODE)".into()))
                    }
                    None => {
                        let id = self.program.field(name, &self.network[self.node].name);
                        Ok(self.given(id, name))
                    }
                }
            }
            Form::Call(function, arguments) => self.call(syntax.at, function, arguments),
            Form::Chain(first, rest) => {
                self.fold(first, rest.iter().map(|(operator, operand)| (*operator, operand)))
            }
        }
    }

    fn is_label_field(&self, path: &str) -> bool {
        self.network.fields().any(|(node, field)| field == path && self.network[node].label)
    }

    fn number<'t>(&mut self, syntax: &Syntax<'t>) -> Result<usize, (&'t str, String)> {
        let step = self.step(syntax)?;
        self.need_number(step).map_err(|cause| (syntax.at, cause))
    }

    /// Combines operands from the left, each by the operator or function that comes with it.
    fn fold<'s, 't: 's>(
        &mut self,
        first: &Syntax<'t>,
        mut rest: impl Iterator<Item = (&'s str, &'s Syntax<'t>)>,
    ) -> Result<usize, (&'t str, String)> {
        rest.try_fold(self.number(first)?, |left, (operator, right)| {
            let work: fn(f64, f64) -> f64 = match operator {
                "+" => |a, b| a + b,
                "-" => |a, b| a - b,
                "*" => |a, b| a * b,
                "/" => |a, b| a / b,
                "min" => |a, b| if a < b || a.is_nan() { a } else { b },
                "max" => |a, b| if a > b || a.is_nan() { a } else { b },
                _ => unreachable!("{operator} takes no two numbers"),
            };
            let right = self.number(right)?;
            Ok(self.push(operator, &[left, right], Operation::Binary(work, left, right)))
        })
    }

    fn call<'t>(
        &mut self,
        at: &'t str,
        function: &str,
        arguments: &[Syntax<'t>],
    ) -> Result<usize, (&'t str, String)> {
        let label = |syntax: &Syntax| match syntax.form {
            Form::Name(name) => self.network.id(name).filter(|&node| self.network[node].label),
            _ => None,
        };
        let unary = [("abs", f64::abs as fn(f64) -> f64), ("log", f64::ln), ("sqrt", f64::sqrt)];
        let unary = unary.into_iter().find(|(name, _)| *name == function);
        let mut spelling = function.to_owned();
        let (inputs, operation) = match (function, arguments) {
            ("min" | "max", [first, rest @ ..]) if !rest.is_empty() => {
                return self.fold(first, rest.iter().map(|operand| (function, operand)));
            }
            ("previous", [x]) if label(x).is_some() => {
                let node = label(x).unwrap_or(self.node);
                spelling += &format!(" of the label {}", self.network[node].name);
                (Vec::new(), Operation::PreviousLabel(node))
            }
            ("previous" | "since", [x]) => {
                let x = self.step(x)?;
                (
                    vec![x],
                    if function == "since" { Operation::Since(x) } else { Operation::Previous(x) },
                )
            }
            ("abs" | "log" | "sqrt" | "change" | "rate", [x]) => {
                let x = self.number(x)?;
                let of_change =
                    if function == "rate" { Operation::Rate(x) } else { Operation::Change(x) };
                (vec![x], unary.map_or(of_change, |(_, work)| Operation::Unary(work, x)))
            }
            ("mean" | "baseline", [x, length]) => {
                let x = self.number(x)?;
                let operation = match (function, &length.form) {
                    ("mean", &Form::Number(count)) if count > 0.0 => {
                        Operation::Mean(x, HalfLife::Weight(count))
                    }
                    ("mean", &Form::Duration(time)) => Operation::Mean(x, HalfLife::Time(time)),
                    ("baseline", &Form::Number(count @ 1.0..)) => Operation::Baseline(x, count),
                    _ => return Err((length.at, usage(function))),
                };
                spelling += &match length.form {
                    Form::Number(count) => format!(" {count}"),
                    Form::Duration(time) => format!(" {time}ns"),
                    _ => String::new(),
                };
                (vec![x], operation)
            }
            ("last", [_, _, ..]) => {
                let named = |syntax: &Syntax<'t>| match syntax.form {
                    Form::Name(name) => Ok((self.step(syntax)?, super::text(name))),
                    _ => Err((syntax.at, usage(function))),
                };
                let names = arguments.iter().map(named).collect::<Result<Vec<_>, _>>()?;
                (names.iter().map(|(step, _)| *step).collect(), Operation::Last(names))
            }
            ("hour", []) => (Vec::new(), Operation::Hour),
            ("weekday", []) => (Vec::new(), Operation::Weekday),
            _ => return Err((at, usage(function))),
        };
        use Operation::{Hour, Mean, Rate, Since, Weekday};
        self.program.needs_zone |= matches!(operation, Hour | Weekday);
        self.program.needs_time |=
            matches!(operation, Hour | Weekday | Rate(_) | Since(_) | Mean(_, HalfLife::Time(_)));
        Ok(self.push(&spelling, &inputs, operation))
    }

    /// Makes a step's fields refuse text, unless it can only be a category.
    fn need_number(&mut self, step: usize) -> Result<usize, String> {
        match self.program.steps[step].operation {
            Operation::Previous(input) => _ = self.need_number(input)?,
            Operation::Last(_) => return Err("`last` gives a name, and a number is needed".into()),
            Operation::Given(id) | Operation::PreviousLabel(id) => match id.field() {
                Some(field) => self.program.fields[field].needs_number = true,
                None if self.network[id].domain.has_numbers() => {}
                None => {
                    return Err(format!(
                        "the states of {} are not numbers",
                        quoted(&self.network[id].name)
                    ));
                }
            },
            _ => {}
        }
        Ok(step)
    }

    /// Refuses a result that could never be one of the node's readings.
    fn check_result(&mut self, value: usize) -> Result<(), String> {
        let node = &self.network[self.node];
        let has_state = |name: &(usize, f64)| node.domain.state_of(name.1).is_some();
        match &self.program.steps[value].operation {
            _ if node.domain.reads_numbers() => self.need_number(value).map(drop),
            Operation::Last(names) if node.otherwise.is_none() && !names.iter().all(has_state) => {
                Err("`last` gives the name of a field, so each needs a state, or the node `otherwise`".into())
            }
            Operation::Given(_) | Operation::Previous(_) | Operation::PreviousLabel(_) | Operation::Last(_) => Ok(()),
            _ if node.domain.has_numbers() => Ok(()),
            _ => Err("it gives a number, so the node needs `edges` or `family = \"normal\"`".into()),
        }
    }
}

fn usage(function: &str) -> String {
    let names = || FUNCTIONS.iter().map(|(name, _)| *name);
    match (FUNCTIONS.iter().find(|(name, _)| *name == function), nearest(function, names())) {
        (Some((_, usage)), _) => format!("write it as {usage}"),
        (None, Some(name)) => format!("there is no such function; did you mean {name}?"),
        (None, None) => {
            format!("there is no such function; there are {}", names().join(", "))
        }
    }
}
