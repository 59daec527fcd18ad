//! Every way that files lay out a node's numbers, turned into rows keyed by parent state.

use foldhash::HashMap;

use super::flaw::{Flaw, Span, flaw};
use crate::network::{MAX_CELLS, Named, NodeSpec, Rows, Spelled};
use crate::text::{Name, listing, quoted};

/// A node's name and states.
pub(super) struct Variable {
    pub name: Name,
    pub states: Vec<Name>,
    pub span: Span,
}

/// Rows nest one level for each parent, and parents with one state add depth but no cells.
const MAX_PARENTS: usize = 48;

/// The strength of a row that must not learn, in a node whose other rows do.
const FIXED_STRENGTH: f64 = 1e15;

/// The furthest from one that rounding is believed to have taken the sum of a row.
const MOST_ROUNDING: f64 = 0.05;

/// A node's numbers. Wherever parents are counted through, the last varies fastest.
pub(super) enum Table {
    /// Row after row: the node's own state varies fastest.
    Rows(Vec<f64>),
    /// The same, each at any scale.
    Weights(Vec<f64>),
    /// Row after row or column after column, whichever makes the rows sum to one.
    Unordered(Vec<f64>),
    /// Rows that name their parents' states. All others come from one default row, or from
    /// `columns`, a whole table in which the node's own state varies slowest.
    Labelled { rows: Vec<Labelled>, columns: Option<Vec<f64>>, default: Option<Vec<f64>> },
    /// For each row, the state that is certain.
    Certain(Vec<Name>),
    /// Every state is as likely as any other.
    Uniform,
    /// For each parent, its states' positions in some order and a row for each in that order. The
    /// last row is the leak, and the node's last state is its lowest level.
    NoisyMax { order: Option<Vec<f64>>, rows: Vec<f64> },
}

/// One row, and the parents' states that it is for.
pub(super) struct Labelled {
    pub labels: Vec<Name>,
    pub numbers: Vec<f64>,
    pub span: Span,
}

/// A node with its parents, and where its table is written.
pub(super) struct Shape<'a> {
    pub node: &'a Variable,
    pub parents: Vec<&'a Variable>,
    pub span: Span,
}

impl Shape<'_> {
    /// The numbers of the node's spec. `used` counts the cells of the model so far.
    pub fn fill(
        &self,
        table: Table,
        experience: Option<Vec<f64>>,
        used: &mut usize,
    ) -> Result<NodeSpec, Flaw> {
        if let (Table::NoisyMax { order, rows }, [_, ..]) = (&table, &self.parents[..]) {
            return self.noisy(order.as_deref(), rows);
        }
        let (rows, width) = (self.reserve(used)?, self.width());
        let cells = match table {
            Table::Rows(cells) | Table::NoisyMax { rows: cells, .. } => {
                self.expect(cells.len(), rows * width, "probabilities").map(|()| cells)?
            }
            Table::Weights(mut cells) => {
                self.expect(cells.len(), rows * width, "probabilities")?;
                for row in cells.chunks_mut(width) {
                    let sum = Some(row.iter().sum::<f64>())
                        .filter(|&sum| sum > 0.0 && (sum - 1.0).abs() > 1e-9);
                    row.iter_mut().for_each(|cell| *cell /= sum.unwrap_or(1.0));
                }
                cells
            }
            Table::Unordered(cells) => self.ordered(cells, rows)?,
            Table::Labelled { rows: labelled, columns, default } => {
                self.labelled(&labelled, columns, default, rows)?
            }
            Table::Certain(states) => self.certain(&states, rows)?,
            Table::Uniform => vec![1.0 / width as f64; rows * width],
        };
        let table =
            nest(&self.parents, &mut cells.chunks(width).map(|row| Rows::Row(normalized(row))));
        let strength = experience.map(|counts| self.strength(&counts, rows)).transpose()?;
        Ok(NodeSpec { table: Some(table), strength: strength.flatten(), ..NodeSpec::default() })
    }

    pub fn wrong<T>(&self, message: &str) -> Result<T, Flaw> {
        flaw(self.span.clone(), format!("{} {message}", quoted(&self.node.name)))
    }

    fn width(&self) -> usize {
        self.node.states.len()
    }

    fn expect(&self, found: usize, needed: usize, what: &str) -> Result<(), Flaw> {
        match found == needed {
            true => Ok(()),
            false => self.wrong(&format!("needs {needed} {what}, and has {found}")),
        }
    }

    /// The number of rows, if there is room. A few words can ask for a table of any size.
    fn reserve(&self, used: &mut usize) -> Result<usize, Flaw> {
        if self.parents.len() > MAX_PARENTS {
            return self.wrong(&format!("has more than the {MAX_PARENTS} parents of a full table"));
        }
        let (mut rows, mut keys) = (1_usize, 0_usize);
        for parent in &self.parents {
            rows = rows.saturating_mul(parent.states.len());
            keys = keys.saturating_add(rows);
        }
        // Keys outnumber cells only where nodes have one state, but they take memory just the same.
        *used = used.saturating_add(rows.saturating_mul(self.width()).max(keys));
        match *used <= MAX_CELLS {
            true => Ok(rows),
            false => self.wrong(&format!(
                "has a table that is too large: a whole model may have {MAX_CELLS} cells"
            )),
        }
    }

    fn transposed(&self, columns: &[f64], rows: usize) -> Result<Vec<f64>, Flaw> {
        self.expect(columns.len(), rows * self.width(), "probabilities")?;
        Ok((0..rows).flat_map(|row| columns[row..].iter().step_by(rows).copied()).collect())
    }

    fn ordered(&self, cells: Vec<f64>, rows: usize) -> Result<Vec<f64>, Flaw> {
        let transposed = self.transposed(&cells, rows)?;
        let fits = |cells: &[f64]| {
            let mut sums = cells.chunks(self.width()).map(|row| row.iter().sum::<f64>());
            sums.all(|sum| sum == 0.0 || (sum - 1.0).abs() <= MOST_ROUNDING)
        };
        match (fits(&cells), fits(&transposed)) {
            (true, true) if cells != transposed => self.wrong(
                "has a table that makes sense both by rows and by columns; write it row after row, \
                 in a DEFINITION",
            ),
            (false, true) => Ok(transposed),
            _ => Ok(cells),
        }
    }

    fn labelled(
        &self,
        labelled: &[Labelled],
        columns: Option<Vec<f64>>,
        default: Option<Vec<f64>>,
        rows: usize,
    ) -> Result<Vec<f64>, Flaw> {
        let (width, complete) = (self.width(), columns.is_some() || default.is_some());
        let mut cells = match (columns, default) {
            (Some(columns), _) => self.transposed(&columns, rows)?,
            (None, Some(row)) => {
                self.expect(row.len(), width, "numbers in its default row")?;
                row.repeat(rows)
            }
            (None, None) => vec![0.0; rows * width],
        };
        let positions = Vec::from_iter(self.parents.iter().map(|parent| positions(parent)));
        let mut given = vec![false; rows];
        for Labelled { labels, numbers, span } in labelled {
            let here = Shape { node: self.node, parents: Vec::new(), span: span.clone() };
            here.expect(labels.len(), self.parents.len(), "parent states in each row")?;
            here.expect(numbers.len(), width, "probabilities in each row")?;
            let mut row = 0;
            for ((label, parent), positions) in labels.iter().zip(&self.parents).zip(&positions) {
                let Some(state) = positions.get(label) else {
                    return here.wrong(&no_such_state(parent, label));
                };
                row = row * parent.states.len() + state;
            }
            if std::mem::replace(&mut given[row], true) {
                return here.wrong("has this row twice");
            }
            cells[row * width..][..width].copy_from_slice(numbers);
        }
        let Some(mut missing) = given.iter().position(|given| !given && !complete) else {
            return Ok(cells);
        };
        let mut labels = Vec::new();
        for Variable { states, .. } in self.parents.iter().rev() {
            labels.insert(0, quoted(&states[missing % states.len()]).to_string());
            missing /= states.len();
        }
        self.wrong(&format!("has no row for ({})", labels.join(", ")))
    }

    fn certain(&self, states: &[Name], rows: usize) -> Result<Vec<f64>, Flaw> {
        self.expect(states.len(), rows, "resulting states")?;
        let (positions, mut cells) = (positions(self.node), vec![0.0; rows * self.width()]);
        for (row, state) in cells.chunks_mut(self.width()).zip(states) {
            let Some(&state) = positions.get(state) else {
                return self.wrong(&no_such_state(self.node, state));
            };
            row[state] = 1.0;
        }
        Ok(cells)
    }

    /// A node learns or not as a whole, so it is fixed only if no count is positive.
    fn strength(&self, counts: &[f64], rows: usize) -> Result<Option<Rows>, Flaw> {
        self.expect(counts.len(), rows, "experience counts")?;
        let mut strengths = counts.iter().map(|&count| match count {
            ..=0.0 => Rows::Number(FIXED_STRENGTH),
            _ => Rows::Number(count),
        });
        let fixed = counts.iter().all(|&count| count <= 0.0);
        Ok((!fixed).then(|| nest(&self.parents, &mut strengths)))
    }

    fn noisy(&self, order: Option<&[f64]>, cells: &[f64]) -> Result<NodeSpec, Flaw> {
        let states: usize = self.parents.iter().map(|parent| parent.states.len()).sum();
        self.expect(cells.len(), (states + 1).saturating_mul(self.width()), "parameters")?;
        self.expect(order.map_or(states, <[f64]>::len), states, "strengths")?;
        let mut order = order.into_iter().flatten();
        let mut rows = cells.chunks(self.width()).map(|row| Rows::Row(row.to_vec()));
        let mut causes = Vec::new();
        for Variable { name, states, .. } in &self.parents {
            let (mut unused, mut effects) = (Vec::from_iter(states.iter().map(Some)), Vec::new());
            for (rank, row) in (0..states.len()).zip(&mut rows) {
                let position = order.next().copied().unwrap_or(rank as f64);
                let whole = position >= 0.0 && position.fract() == 0.0;
                let state = unused.get_mut(position as usize).and_then(Option::take);
                let Some(state) = state.filter(|_| whole) else {
                    let name = quoted(name);
                    return self.wrong(&format!("needs each state of {name} once in strengths"));
                };
                effects.push((state.clone(), row));
            }
            causes.push((name.clone(), Rows::ByState(Named(effects))));
        }
        let absent = self.node.states.last().cloned().map(Spelled);
        let (causes, leak) = (Some(Named(causes)), rows.next());
        Ok(NodeSpec { causes, leak, absent, ..Default::default() })
    }
}

fn positions(variable: &Variable) -> HashMap<&Name, usize> {
    variable.states.iter().zip(0..).collect()
}

fn no_such_state(variable: &Variable, state: &str) -> String {
    let (name, states) = (quoted(&variable.name), listing(variable.states.iter()));
    format!("has a row with {}, but the states of {name} are {states}", quoted(state))
}

/// Makes a distribution of a row that was left at zero, or rounded to whole percentages.
fn normalized(row: &[f64]) -> Vec<f64> {
    let (sum, width) = (row.iter().sum::<f64>(), row.len() as f64);
    if row.iter().all(|&p| p == 0.0) {
        return vec![1.0 / width; row.len()];
    }
    let coarse = row.iter().all(|p| ((p * 100.0).round() - p * 100.0).abs() < 1e-9);
    let rounded =
        coarse && (0.01..=MOST_ROUNDING.min(0.005 * width) + 1e-9).contains(&(sum - 1.0).abs());
    row.iter().map(|&p| if rounded { p / sum } else { p }).collect()
}

/// Keys one leaf for each row by the parents' states.
fn nest(parents: &[&Variable], leaves: &mut impl Iterator<Item = Rows>) -> Rows {
    let Some((parent, rest)) = parents.split_first() else {
        return leaves.next().expect("the leaves were counted");
    };
    let entries = parent.states.iter().map(|state| (state.clone(), nest(rest, leaves)));
    Rows::ByState(Named(entries.collect()))
}
