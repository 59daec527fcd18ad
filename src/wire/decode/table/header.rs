//! Finding a table's header and separator, by the fields that the model reads.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::records::{Progress, Records};
use crate::input::{Mapping, Slot, Target};
use crate::network::{Network, NodeId};
use crate::text::{Name, listing, quoted};

/// In order of preference. R writes spaces, and then puts its names in quotes.
const SEPARATORS: &[u8] = b",;\t| ";

pub(super) const NOT_TEXT: &str = "is not valid text; a file is read as UTF-8 unless --encoding names another encoding, such as windows-1252";

/// What a column is read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Reading(NodeId),
    /// A field that only expressions read.
    Field {
        needs_number: bool,
    },
    /// A reading of whichever node the row names.
    Value,
    Number,
    Time,
    Text,
}

/// A field that the model reads.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: Name,
    pub kind: Kind,
    pub targets: Vec<Target>,
}

/// The fields that a header may name.
#[derive(Debug)]
pub(super) struct Fields {
    exact: HashMap<Name, Column>,
    /// `None` where several fields fold to the same text.
    folded: HashMap<String, Option<Name>>,
    /// The columns that name a node beside a value.
    naming: HashSet<Name>,
    /// Whether a column of any other name is read too.
    pub reads_all: bool,
}

/// A row, taken as a header.
#[derive(Debug)]
pub(super) struct Header {
    pub separator: u8,
    pub cells: Vec<Name>,
    /// The field that each column holds, if it is read.
    pub columns: Vec<Option<Column>>,
    /// How many bytes the row has.
    pub length: usize,
    /// How many fields it names, or zero if they cannot make an event.
    pub score: usize,
}

/// Lets `Flow rate`, and R's `Flow.rate`, be `flow_rate`.
fn fold(name: &str) -> String {
    let kept = name.chars().filter(|c| !c.is_whitespace() && !"_-.\"#".contains(*c));
    kept.flat_map(char::to_lowercase).collect()
}

impl Fields {
    pub fn new(network: &Network) -> Self {
        let mapping = Mapping::new(network);
        let (mut exact, mut folded, mut naming) =
            (HashMap::default(), HashMap::default(), HashSet::default());
        let own = network.ids().filter(|&id| {
            network.field(id).is_none()
                && !network.program.is_derived(id)
                && !mapping.root.fields.contains_key(&network[id].name)
        });
        let own = own.map(|id| (&network[id].name, vec![Target::Reading(id, None)]));
        let others =
            mapping.root.fields.iter().map(|(name, branch)| (name, branch.targets.to_vec()));
        for (name, targets) in own.chain(others) {
            let fills = |slots: &[Slot]| {
                slots.iter().any(|slot| targets.contains(&Target::Slot(slot.index)))
            };
            let kind = match targets.first() {
                None | Some(Target::Slot(Mapping::OP)) => continue,
                Some(&Target::Reading(id, _)) => id.field().map_or(Kind::Reading(id), |field| {
                    Kind::Field { needs_number: network.program.fields[field].needs_number }
                }),
                _ if fills(&mapping.value) => Kind::Value,
                _ if fills(&mapping.weight)
                    || fills(&mapping.sequence)
                    || fills(&mapping.until) =>
                {
                    Kind::Number
                }
                _ if fills(&mapping.time) => Kind::Time,
                _ => Kind::Text,
            };
            naming.extend(fills(&mapping.node).then(|| name.clone()));
            exact.insert(name.clone(), Column { name: name.clone(), kind, targets });
            let first = folded.entry(fold(name)).and_modify(|first| *first = None);
            first.or_insert(Some(name.clone()));
        }
        Self { exact, folded, naming, reads_all: false }
    }

    /// The first row of `text` under the separator that makes the best header of it. `None` if
    /// more of the row may be yet to come.
    pub fn header(&self, text: &str, stated: Option<u8>, is_all: bool) -> Option<Header> {
        let mut best: Option<Header> = None;
        for &separator in stated.as_ref().map_or(SEPARATORS, std::slice::from_ref) {
            if separator == b' ' && stated.is_none() && !text.starts_with('"') {
                continue;
            }
            let mut records = Records::new(separator);
            let (cells, length) = match records.read(text.as_bytes(), usize::MAX) {
                (Progress::Record, length) => (records.cells().map(Name::from).collect(), length),
                _ if is_all => (Vec::new(), text.find('\n').map_or(text.len(), |at| at + 1)),
                _ => return None,
            };
            let header = self.as_header(separator, cells, length);
            // Quotes are left in a cell if a separator cuts through a quoted name.
            let rank = |header: &Header| {
                (
                    header.score,
                    !header.cells.iter().any(|cell| cell.contains('"')) && header.cells.len() > 1,
                    header.cells.len(),
                )
            };
            if best.as_ref().is_none_or(|best| rank(&header) > rank(best)) {
                best = Some(header);
            }
        }
        best
    }

    /// What each of a header's cells names.
    pub fn columns(&self, cells: &[Name]) -> Vec<Option<Column>> {
        let spelled: HashSet<_> = cells.iter().collect();
        let column = |cell: &Name| {
            let loosely =
                || self.folded.get(&fold(cell))?.as_ref().filter(|n| !spelled.contains(n));
            match self.exact.contains_key(cell).then_some(cell).or_else(loosely) {
                Some(name) => Some(self.exact[name].clone()),
                None => (self.reads_all && !cell.is_empty()).then(|| Column {
                    name: cell.clone(),
                    kind: Kind::Field { needs_number: false },
                    targets: Vec::new(),
                }),
            }
        };
        cells.iter().map(column).collect()
    }

    pub fn as_header(&self, separator: u8, cells: Vec<Name>, length: usize) -> Header {
        let columns = self.columns(&cells);
        let read = || columns.iter().flatten();
        let usable = read()
            .any(|column| matches!(column.kind, Kind::Reading(_) | Kind::Field { .. }))
            || (read().any(|column| column.kind == Kind::Value)
                && read().any(|column| self.naming.contains(&column.name)));
        let score = if usable { read().count() } else { 0 };
        Header { separator, cells, columns, length, score }
    }
}

impl Header {
    pub fn check(&self) -> Result<(), String> {
        match self.columns.iter().flatten().map(|column| &column.name).duplicates().next() {
            Some(name) => Err(format!("two columns are named {}; rename one", quoted(name))),
            None => Ok(()),
        }
    }
}

pub(super) fn not_found(network: &Network, first_row: &[Name]) -> String {
    if first_row.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
        return format!("its first row {NOT_TEXT}");
    }
    let fields = Vec::from_iter(network.read_fields()).into_iter();
    format!(
        "found no header that names a node: the first row has {}, and the model reads {}; add a \
         header, or give a node its column's name with `field`",
        listing(first_row.iter()),
        listing(fields)
    )
}
