//! A model that has been chosen, and its commented TOML once it has its counts.

use std::fmt::Write;

use anyhow::Result;
use toml::Value;
use toml_writer::ToTomlKey;

use super::Layout;
use super::backtest::shares;
use crate::network::{Input, ModelSpec, Named, Network, NodeSpec, Readings, Rows};
use crate::text::{Name, quoted};

/// At most so many of the fields that are not nodes are listed.
const MOST_LEFT_OUT: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// Its rows are all ones, for the data to be counted into.
    pub spec: ModelSpec,
    /// What the user should look into.
    pub warnings: Vec<String>,
    /// Each field that is not used, and why.
    left_out: Vec<String>,
    /// For each node, its prior and why it is there.
    nodes: Vec<(Prior, String)>,
    pub(super) alert_note: String,
}

/// How a node's prior follows from its data.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Prior {
    /// For a sensor, the weight of a prior that is the same for every class, and so says nothing.
    pub strength: Option<f64>,
    /// If each key learns its own: the weight of the fleet's table as its prior, and whether it is pooled.
    pub by_key: Option<(f64, bool)>,
}

impl Draft {
    pub(super) fn new(layout: &Layout, watch: Vec<Name>) -> Self {
        let readings = if layout.is_long { Readings::Latest } else { Readings::PerEvent };
        let spec = ModelSpec {
            readings,
            shared: true,
            watch: Some(watch),
            input: layout.input.clone(),
            ..ModelSpec::default()
        };
        Self {
            spec,
            left_out: layout.left_out.clone(),
            warnings: layout.warnings.clone(),
            ..Self::default()
        }
    }

    pub(super) fn leave_out(&mut self, name: &str, why: &str) {
        self.left_out.push(format!("{}: {why}", quoted(name)));
    }

    pub(super) fn add(&mut self, name: Name, spec: NodeSpec, prior: Prior, note: String) {
        self.spec.nodes.0.push((name, spec));
        self.nodes.push((prior, note));
    }

    /// Keeps the units and error codes of only the fields that are read.
    pub fn drop_unread_settings(&mut self, network: &Network) {
        let is_read = |field: &Name| network.read_fields().any(|read| read == field);
        let Input { units, error_codes, .. } = &mut self.spec.input;
        units.take_if(|Named(units)| {
            units.retain(|(field, _)| is_read(field));
            units.is_empty()
        });
        error_codes.take_if(|Named(codes)| {
            codes.retain(|(field, _)| is_read(field));
            codes.is_empty()
        });
        for (field, codes) in error_codes.iter().flat_map(|codes| &codes.0) {
            let (field, codes) = (quoted(field), codes.0.join(" or "));
            self.warnings.push(format!("in {field}, {codes} repeats exactly and lies far from all other values, so it is taken as missing; if it is real, pass --keep {field}"));
        }
    }

    /// The text of this draft with the `learned` nodes, under a title. If it `has_keys`, they may share.
    pub fn write(
        &self,
        title: &str,
        Named(mut learned): Named<NodeSpec>,
        has_keys: bool,
    ) -> Result<String> {
        let mut out = format!("# {}\n", title.escape_debug().to_string().replace("\\\"", "\""));
        if self.nodes.iter().any(|(prior, _)| prior.strength.is_some()) {
            out += "# A sensor's `counts` are a prior that favours no class, as strong as held-out rows asked for.\n";
        }
        if !self.left_out.is_empty() {
            out += "#\n# Fields that are not read:\n";
            self.left_out
                .iter()
                .take(MOST_LEFT_OUT)
                .try_for_each(|line| writeln!(out, "#   {line}"))?;
            if let more @ 1.. = self.left_out.len().saturating_sub(MOST_LEFT_OUT) {
                writeln!(out, "#   and {more} more")?;
            }
        }

        self.warnings.iter().try_for_each(|warning| writeln!(out, "#\n# Warning: {warning}"))?;

        learned.iter_mut().zip(&self.nodes).for_each(|((_, spec), (prior, _))| prior.put(spec));
        let mut settings = ModelSpec {
            nodes: Named::default(),
            alerts: None,
            shared: has_keys,
            ..self.spec.clone()
        };
        // What every node says is said once.
        settings.pooled = learned.iter().all(|(_, spec)| spec.pooled.is_some());
        if settings.pooled || learned.iter().all(|(_, spec)| spec.shared.is_some()) {
            settings.shared = false;
            learned.iter_mut().for_each(|(_, spec)| (spec.shared, spec.pooled) = (None, None));
        }
        let (mut settings, defaults) =
            (Value::try_from(settings)?, Value::try_from(Input::default())?);
        if let Some(input) = settings.get_mut("input").and_then(Value::as_table_mut) {
            input.retain(|name, value| defaults.get(name) != Some(value));
        }
        out.push('\n');
        assignments("", &settings, &mut out)?;
        let mut section = |kind, name: &str, note: &str, spec: Value| {
            let comment = if note.is_empty() { String::new() } else { format!("# {note}\n") };
            writeln!(out, "\n{comment}[{kind}.{}]", key(name))
                .and_then(|()| assignments("", &spec, &mut out))
        };
        for ((name, spec), (_, note)) in learned.iter().zip(&self.nodes) {
            section("nodes", name, note, Value::try_from(spec)?)?;
        }
        for (name, spec) in self.spec.alerts.iter().flat_map(|alerts| &alerts.0) {
            section("alerts", name, &self.alert_note, Value::try_from(spec)?)?;
        }
        Ok(out)
    }
}

fn rows_of<'a>(rows: &'a mut Rows, found: &mut Vec<&'a mut Vec<f64>>) {
    match rows {
        Rows::Row(row) => found.push(row),
        Rows::ByState(Named(inner)) => inner.iter_mut().for_each(|(_, rows)| rows_of(rows, found)),
        Rows::Number(_) => {}
    }
}

fn rounded(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits - 1).parse().unwrap_or(number)
}

impl Prior {
    /// Gives a node that has `seen` its data this prior.
    fn put(self, spec: &mut NodeSpec) {
        let (Some(mut counts), None) = (spec.seen.clone(), spec.family) else { return };
        let classes = if let Rows::ByState(Named(classes)) = &counts { classes.len() } else { 1 };
        let (mut rows, mut seen) = (Vec::new(), Vec::new());
        rows_of(&mut counts, &mut rows);
        spec.seen.iter_mut().for_each(|rows| rows_of(rows, &mut seen));
        seen.iter_mut()
            .flat_map(|row| row.iter_mut())
            .filter(|count| count.fract() != 0.0)
            .for_each(|count| *count = rounded(*count, 5));

        // The label is the first parent, so each class has a run of rows.
        let (contexts, width) = (rows.len() / classes, seen[0].len());
        let has_unseen = spec.otherwise.is_some() && seen.iter().all(|row| row[width - 1] == 0.0);
        let mean = seen.iter().map(|row| row.iter().sum::<f64>()).sum::<f64>() / seen.len() as f64;
        for (at, row) in rows.iter_mut().enumerate() {
            let totals = (0..width).map(|state| {
                seen.iter().skip(at % contexts).step_by(contexts).map(|row| row[state]).sum::<f64>()
            });
            **row = self.strength.map_or(vec![1.0; width], |strength| {
                shares(totals).map(|share| share * strength).collect()
            });
            // The same count in rows of different totals would make any new value, or a typo, speak for the rarest class.
            if has_unseen {
                row[width - 1] = (seen[at].iter().sum::<f64>()
                    + row[..width - 1].iter().sum::<f64>())
                    / (2.0 * mean + 20.0);
            }
            if let Some((strength, _)) = self.by_key {
                let total: f64 = row.iter().chain(&*seen[at]).sum();
                row.iter_mut()
                    .zip(&*seen[at])
                    .for_each(|(count, seen)| *count = (*count + seen) / total * strength);
            }
            row.iter_mut().for_each(|count| *count = rounded(*count, 3));
        }
        let is_flat = rows.iter().all(|row| row.iter().all(|&count| count == 1.0));
        spec.counts = Some(counts).filter(|_| !is_flat);
        if let Some((_, is_pooled)) = self.by_key {
            (spec.seen, spec.pooled, spec.shared) =
                (None, is_pooled.then_some(true), (!is_pooled).then_some(false));
        }
    }
}

fn key(name: &str) -> String {
    toml_writer::TomlKeyBuilder::new(name).as_default().to_toml_key()
}

/// One line for each value, under dotted keys.
fn assignments(prefix: &str, table: &Value, out: &mut String) -> std::fmt::Result {
    let is_whole = |x: &f64| x.fract() == 0.0 && x.abs() < 1e15;
    let whole = |v: &Value| v.as_float().filter(is_whole).map_or(v.clone(), |x| (x as i64).into());
    table.as_table().into_iter().flatten().try_for_each(|(name, value)| match value {
        Value::Table(_) => assignments(&format!("{prefix}{}.", key(name)), value, out),
        Value::Array(items) => {
            writeln!(
                out,
                "{prefix}{} = {}",
                key(name),
                Value::Array(items.iter().map(whole).collect())
            )
        }
        _ => writeln!(out, "{prefix}{} = {value}", key(name)),
    })
}
