//! Lines with an `op` field.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::engine::{Code, Evidence, Period, Result};
use crate::input::{self, Value, cause, check_field};
use crate::network::{Named, Nanos, Network, NodeId, NodeSpec};
use crate::service::{Comparison, Operation, Question, Subscription, page_limit};
use crate::text::{Name, listing, nearest, quoted};
use crate::wire::line::Rights;

type Build = fn(&Arguments) -> Result<Operation>;

/// Each operation with the arguments that it takes.
const OPERATIONS: [(&str, &[&str], Build); 18] = [
    ("query", &["nodes", "readings", "at", "estimates", "key"], |given| {
        question(given).map(Operation::Query)
    }),
    ("trace", &["nodes", "readings", "at", "key"], |given| question(given).map(Operation::Trace)),
    ("compare", &["node", "state", "keys", "given", "lowest"], compare),
    ("mpe", &["key"], |_| Ok(Operation::Mpe)),
    ("next", &["node", "nodes", "key"], |given| Ok(Operation::Next(given.node()?, given.nodes()?))),
    ("explain", &["node", "state", "at", "key"], explain),
    ("history", &["from", "to", "limit", "marks", "key"], history),
    ("label", &["readings", "at", "until", "key"], label),
    ("retract", &["at", "until", "nodes", "key"], retract),
    ("clear", &["key"], |_| Ok(Operation::Clear)),
    ("add_node", &["name", "spec"], add_node),
    ("accept", &["nodes", "key"], |given| given.nodes().map(Operation::Accept)),
    ("stats", &[], |_| Ok(Operation::Stats)),
    ("keys", &["limit", "cursor"], keys),
    ("forget", &["key"], |_| Ok(Operation::Forget)),
    ("reset", &["nodes", "key", "all"], reset),
    ("subscribe", &["keys", "nodes", "key"], subscribe),
    ("auth", &["token"], |_| Ok(Operation::Auth)),
];

/// The operation, and its key as it came.
pub fn parse<'a>(
    network: &Network,
    rights: Rights,
    op: Value,
    line: &'a str,
) -> Result<(Operation, Value<'a>)> {
    let op = op.text()?.unwrap_or("null".into());
    match (rights, &*op) {
        (Rights::Events, _) => Err("a payload is an event, and cannot have the field \"op\""),
        (Rights::Operations, "subscribe") => {
            Err("\"subscribe\" is for the sockets of `beliefd serve`; over HTTP, GET /stream")
        }
        _ => Ok(()),
    }
    .map_err(|cause| Code::BadOp.because(cause))?;
    let Some((_, takes, build)) = OPERATIONS.iter().find(|(name, ..)| *name == op) else {
        let names = OPERATIONS.iter().map(|(name, ..)| *name);
        let hint = match nearest(&op, names.clone()) {
            Some(name) => format!("did you mean {}?", quoted(name)),
            None => format!("the operations are {}", names.collect::<Vec<_>>().join(", ")),
        };
        return Err(
            Code::UnknownOp.because(format!("there is no operation {}; {hint}", quoted(&op)))
        );
    };
    let arguments = Arguments::new(network, &op, takes, line)?;
    Ok((build(&arguments)?, arguments.key().map_or(Value::Absent, Value::Json)))
}

fn question(given: &Arguments) -> Result<Question> {
    let readings: Option<Named<&RawValue>> =
        given.optional("readings", "an object of nodes and values")?;
    let (network, mut evidence) = (given.network, Evidence::default());
    for (name, raw) in
        readings.iter().flat_map(|all| all.0.iter().rev()).unique_by(|(name, _)| name)
    {
        let node = find_node_or_field(network, name)?;
        input::read(network, node, Value::json(raw.get()), &mut evidence, &mut Default::default())?;
    }
    Ok(Question {
        nodes: given.nodes()?,
        trial: evidence.finish(),
        evidence,
        at: given.time("at")?,
        brief: given.optional("estimates", "true or false")? == Some(false),
    })
}

fn compare(given: &Arguments) -> Result<Operation> {
    let (keys, state) = (given.keys()?.unwrap_or_default(), given.text("state")?);
    let row = given.optional("given", "an object of parents and states")?;
    let lowest = given.optional("lowest", "true or false")?.unwrap_or(false);
    Ok(Operation::Compare(Comparison {
        lowest,
        ..Comparison::new(given.network, given.node()?, &state, row, keys)?
    }))
}

fn explain(given: &Arguments) -> Result<Operation> {
    let node = given.node()?;
    let state =
        |raw| given.network.state(node, &text(raw)?).map_err(|why| Code::UnknownState.because(why));
    Ok(Operation::Explain(node, given.raw("state").map(state).transpose()?, given.time("at")?))
}

fn add_node(given: &Arguments) -> Result<Operation> {
    let spec: Box<NodeSpec> = serde_json::from_str(given.required("spec")?).map_err(|error| {
        Code::BadSpec.because(format!("the spec is not a node: {}", cause(&error)))
    })?;
    let name = given.text("name")?;
    let refusal = |fault| Code::BadSpec.because(format!("cannot add {}: {fault}", quoted(&name)));
    spec.field.as_deref().map_or(Ok(()), check_field).map_err(refusal)?;
    Ok(Operation::AddNode(name, spec))
}

fn keys(given: &Arguments) -> Result<Operation> {
    let cursor = given.optional("cursor", "the `next` of an earlier page")?.unwrap_or(0);
    Ok(Operation::Keys(cursor, page_limit(given.optional("limit", "a whole number")?)?))
}

fn history(given: &Arguments) -> Result<Operation> {
    let limit = page_limit(given.optional("limit", "a whole number")?)?;
    let marks = given.optional("marks", "true or false")?.unwrap_or(false);
    Ok(Operation::History(Period {
        from: given.time("from")?,
        to: given.time("to")?,
        limit,
        marks,
    }))
}

fn label(given: &Arguments) -> Result<Operation> {
    given.required("at")?;
    Ok(Operation::Label(question(given)?, given.time("until")?))
}

fn retract(given: &Arguments) -> Result<Operation> {
    let network = given.network;
    let at = input::argument_time(&network.input, &given.text("at")?)?;
    let names: Option<Vec<&RawValue>> = given.optional("nodes", "a list of node or field names")?;
    let find_id = |raw: &&RawValue| find_node_or_field(network, &text(raw.get())?);
    let ids: Option<Vec<_>> = names.map(|names| names.iter().map(find_id).collect()).transpose()?;
    if ids.as_ref().is_some_and(Vec::is_empty) {
        return Err(Code::BadOp.because("\"nodes\" is empty; leave it out to retract all"));
    }
    Ok(Operation::Retract(at, given.time("until")?, ids))
}

/// The id of the node called `name`, or else of the field that expressions read.
fn find_node_or_field(network: &Network, name: &str) -> Result<NodeId> {
    let field = network.derived_from(name).filter(|_| network.id(name).is_none());
    field.map_or_else(|| input::node(network, name), Ok)
}

fn reset(given: &Arguments) -> Result<Operation> {
    let all = given.optional("all", "true or false")?.unwrap_or(false);
    if all && given.key().is_some() {
        return Err(Code::BadOp.because("\"all\" means every key, so give it or a key, not both"));
    }
    // An empty list is more likely a slip than a wish to reset everything.
    let listed = given.raw("nodes").is_some();
    let nodes = given.nodes()?.or(listed.then(Vec::new));
    Ok(if all { Operation::ResetAll(nodes) } else { Operation::Reset(nodes) })
}

fn subscribe(given: &Arguments) -> Result<Operation> {
    let (listed, one) = (given.keys()?, given.key().map(key).transpose()?);
    let keys = (listed.is_some() || one.is_some())
        .then(|| listed.into_iter().flatten().chain(one).collect());
    Subscription::new(given.network, keys, given.nodes()?).map(Arc::new).map(Operation::Subscribe)
}

/// The text of a JSON string, or any other value as it came.
fn text(raw: &str) -> Result<Name> {
    Ok(Value::Json(raw).text()?.unwrap_or_default().into())
}

fn key(raw: &str) -> Result<Name> {
    Ok(Value::Json(raw).key()?.unwrap_or_default().into())
}

struct Arguments<'n, 'a> {
    network: &'n Network,
    op: &'n str,
    fields: Vec<(Name, &'a RawValue)>,
}

impl<'n, 'a> Arguments<'n, 'a> {
    /// Refuses a field that the operation does not take: a mistyped `key` would aim it wrongly.
    fn new(network: &'n Network, op: &'n str, takes: &[&str], line: &'a str) -> Result<Self> {
        let Named(fields) =
            serde_json::from_str(line).map_err(|e| Code::BadJson.because(cause(&e)))?;
        let input = &network.input;
        let key = if let [field] = &*input.key.0 { field } else { "key" };
        let sequence = input.sequence.as_deref().unwrap_or("op");
        let envelope = ["op", "key", "time", key, &input.time.0[0], sequence];
        let known = |name: &str| takes.contains(&name) || envelope.contains(&name);
        if let Some((name, _)) = fields.iter().find(|(name, _)| !known(name)) {
            let takes = if takes.is_empty() { "nothing".into() } else { listing(takes.iter()) };
            let message =
                format!("{} does not take {}; it takes {takes}", quoted(op), quoted(name));
            return Err(Code::BadOp.because(message));
        }
        Ok(Self { network, op, fields })
    }

    fn raw(&self, name: &str) -> Option<&'a str> {
        let found = self.fields.iter().rfind(|(field, _)| field == name);
        found.map(|(_, raw)| raw.get()).filter(|&raw| raw != "null")
    }

    fn key(&self) -> Option<&'a str> {
        // A key that is put together from several fields is given whole, as `key`.
        let renamed = match &*self.network.input.key.0 {
            [field] => self.raw(field),
            _ => None,
        };
        renamed.or(self.raw("key"))
    }

    fn required(&self, name: &str) -> Result<&'a str> {
        let missing = || Code::BadOp.because(format!("{} needs {}", quoted(self.op), quoted(name)));
        self.raw(name).ok_or_else(missing)
    }

    fn optional<T: Deserialize<'a>>(&self, name: &str, kind: &str) -> Result<Option<T>> {
        let wrong = |_| Code::BadOp.because(format!("{} must be {kind}", quoted(name)));
        self.raw(name).map(serde_json::from_str).transpose().map_err(wrong)
    }

    fn text(&self, name: &str) -> Result<Name> {
        text(self.required(name)?)
    }

    fn time(&self, name: &str) -> Result<Option<Nanos>> {
        self.raw(name).map(|raw| input::argument_time(&self.network.input, &text(raw)?)).transpose()
    }

    fn keys(&self) -> Result<Option<Vec<Name>>> {
        let listed: Option<Vec<&RawValue>> = self.optional("keys", "a list of keys")?;
        listed.map(|keys| keys.iter().map(|raw| key(raw.get())).collect()).transpose()
    }

    fn node(&self) -> Result<NodeId> {
        input::node(self.network, &self.text("node")?)
    }

    /// The nodes that are listed, each once, or `None` for the default.
    fn nodes(&self) -> Result<Option<Vec<NodeId>>> {
        let names: Option<Vec<&RawValue>> = self.optional("nodes", "a list of node names")?;
        let names = names.iter().flatten().map(|raw| text(raw.get()));
        input::nodes(self.network, names.collect::<Result<Vec<_>, _>>()?)
    }
}
