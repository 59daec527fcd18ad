//! What the service can be asked.

use std::sync::Arc;

use itertools::Itertools;

use super::Subscription;
use crate::engine::{self, Code, Dependency, Event, Evidence, Period, Rejection, Result, Span};
use crate::network::{Named, Nanos, Network, NodeId, NodeSpec, Spelled};
use crate::text::{Name, quoted};

/// A request about one key, or about none. Its names are resolved.
#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    Event(Event<'a>),
    /// With any sequence number.
    Operation(&'a Operation, Option<u64>),
    /// It could not be read, and is only counted.
    Rejected(&'a Rejection),
    /// It is valid, but the model's `[input]` has no interest in it.
    Skipped,
}

impl Request<'_> {
    /// The pending replays that must run before it, if any.
    pub fn get_dependency(self) -> Option<Dependency> {
        match self {
            Self::Event(event) => Some(Dependency::Event(event.time)),
            Self::Operation(operation, _) => operation.get_dependency(),
            Self::Rejected(_) | Self::Skipped => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Operation {
    Query(Question),
    Trace(Question),
    Mpe,
    Compare(Comparison),
    Next(NodeId, Option<Vec<NodeId>>),
    /// Of one state or of all, at a time or else at the present.
    Explain(NodeId, Option<usize>, Option<Nanos>),
    History(Period),
    /// At a time, or from then up to another.
    Retract(Nanos, Option<Nanos>, Option<Vec<NodeId>>),
    /// An event of labels that need not be written as the model's `[input]` says, with their end.
    Label(Question, Option<Nanos>),
    Clear,
    AddNode(Name, Box<NodeSpec>),
    Stats,
    /// From a cursor, up to a limit.
    Keys(u32, usize),
    Forget,
    Reset(Option<Vec<NodeId>>),
    ResetAll(Option<Vec<NodeId>>),
    Accept(Option<Vec<NodeId>>),
    Subscribe(Arc<Subscription>),
    /// The listener checks a token. One that reaches the engine was not needed.
    Auth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// It asks about one key.
    Question,
    /// It changes one key.
    Change,
    /// It concerns several keys, or the model.
    Fleet,
}

impl Operation {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Query(_)
            | Self::Trace(_)
            | Self::Mpe
            | Self::Next(..)
            | Self::Explain(..)
            | Self::History(_) => Scope::Question,
            Self::Clear
            | Self::Forget
            | Self::Reset(_)
            | Self::Retract(..)
            | Self::Label(..)
            | Self::Accept(_) => Scope::Change,
            Self::Compare(_) | Self::Stats | Self::Keys(..) | Self::ResetAll(_) => Scope::Fleet,
            Self::AddNode(..) | Self::Subscribe(_) | Self::Auth => Scope::Fleet,
        }
    }

    fn get_dependency(&self) -> Option<Dependency> {
        match self {
            Self::Query(_)
            | Self::Trace(_)
            | Self::Mpe
            | Self::Next(..)
            | Self::Explain(..)
            | Self::Clear => Some(Dependency::Counts),
            Self::History(_) | Self::Forget | Self::Reset(_) | Self::Accept(_) => {
                Some(Dependency::Key)
            }
            Self::Label(labels, _) => Some(Dependency::Event(labels.at)),
            Self::Compare(_) | Self::ResetAll(_) | Self::AddNode(..) => Some(Dependency::Fleet),
            Self::Retract(..) | Self::Stats | Self::Keys(..) | Self::Subscribe(_) | Self::Auth => {
                None
            }
        }
    }

    /// Whether it is about a key's present, so that a past `time` on it could mislead.
    pub fn is_at_present(&self) -> bool {
        match self {
            Self::Query(question) | Self::Trace(question) => question.at.is_none(),
            Self::Explain(.., at) => at.is_none(),
            Self::Retract(..) | Self::Label(..) => false,
            _ => self.scope() != Scope::Fleet,
        }
    }

    /// Whether doing it again, after later events, would undo them.
    pub fn changes_a_key(&self) -> bool {
        self.scope() == Scope::Change || matches!(self, Self::ResetAll(_))
    }
}

/// How many keys or events a page has, given what was asked for.
pub fn page_limit(asked: Option<usize>) -> Result<usize> {
    const MOST: usize = 10_000;
    let limit = Some(asked.unwrap_or(1000)).filter(|limit| (1..=MOST).contains(limit));
    limit.ok_or_else(|| Code::BadOp.because(format!("\"limit\" must be from 1 to {MOST}")))
}

/// The nodes that are asked about, unless the watched ones, and readings to try out.
#[derive(Clone, Debug, Default)]
pub struct Question {
    pub nodes: Option<Vec<NodeId>>,
    pub evidence: Evidence,
    pub trial: Span,
    pub at: Option<Nanos>,
    /// Leaves the learning rows out.
    pub brief: bool,
}

impl Question {
    pub(super) fn of<'a>(&'a self, key: Option<&'a str>) -> engine::Question<'a> {
        let trial = (!self.trial.is_empty()).then(|| self.evidence.event(self.trial));
        engine::Question {
            key,
            nodes: self.nodes.as_deref(),
            trial,
            at: self.at,
            estimates: !self.brief,
        }
    }
}

/// The most keys in one comparison, whose cost grows with the square of their number.
const MOST_KEYS: usize = 32;

#[derive(Clone, Debug)]
pub struct Comparison {
    pub keys: Vec<Name>,
    pub node: NodeId,
    pub row: usize,
    pub state: usize,
    /// The best rate is the lowest.
    pub lowest: bool,
}

impl Comparison {
    pub fn new(
        network: &Network,
        node: NodeId,
        state: &str,
        given: Option<Named<Spelled>>,
        keys: Vec<Name>,
    ) -> Result<Self> {
        let state =
            network.state(node, state).map_err(|message| Code::UnknownState.because(message))?;
        let row = network.learning_row(node, &given.map_or(Vec::new(), |given| given.0));
        let row = row.map_err(|message| Code::BadOp.because(message))?;
        if network[node].shared {
            let name = quoted(&network[node].name);
            return Err(
                Code::BadOp.because(format!("{name} is shared, so every key has the same rate"))
            );
        }
        if !(2..=MOST_KEYS).contains(&keys.len()) || !keys.iter().all_unique() {
            let message = format!("\"keys\" must list 2 to {MOST_KEYS} different keys");
            return Err(Code::BadOp.because(message));
        }
        Ok(Self { keys, node, row, state, lowest: false })
    }
}
