//! `beliefd score`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::Args;

use super::options::{ModelOptions, TableOptions};
use crate::daemon::{Feed, check_apart, sources};
use crate::engine::Engine;
use crate::fit::{Origin, Score, Weighing};
use crate::network::{Named, Network, NodeSpec, Rows, Spelled, Words};
use crate::text::{Name, quoted};
use crate::wire::Service;

/// Backtest a model: predict each labelled event, and only then learn from it
#[derive(Debug, Args)]
pub(super) struct Backtest {
    #[command(flatten)]
    model: ModelOptions,
    /// The events, as JSON lines or CSV. They are read in order of time, and several files are merged
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The node to predict, if the model has not exactly one label
    #[arg(long, value_name = "NODE")]
    label: Option<Name>,
    /// Judge every alert by a field that the model does not read: where it is true or not 0, or is VALUE
    #[arg(long, value_name = "FIELD[=VALUE]")]
    truth: Option<String>,

    /// What each prediction counts for [default: time where states last, and otherwise events]
    #[arg(long, value_name = "BY")]
    weigh: Option<Weighing>,

    /// Let labels reach later predictions through `dwell`, as they do under `run`
    #[arg(long)]
    carry_labels: bool,
    /// Write the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report as a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    table: TableOptions,
}

impl Backtest {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        if let Some(report) = self.html.as_deref() {
            check_apart(Some(&self.model.model), Some(report))?;
            for file in &self.files {
                check_apart(Some(&**file).filter(|file| *file != "-"), Some(report))?;
            }
        }
        let crate::store::Model { mut spec, network, .. } = self.model.load(&[])?;
        let labels = Vec::from_iter(network.ids().filter(|&node| network[node].label));
        let label = match (&self.label, &labels[..]) {
            (Some(name), _) => Some(network.id(name).with_context(|| network.no_such_node(name))?),
            (None, [only]) => Some(*only),
            (None, _) if self.truth.is_some() => None,
            (None, []) => bail!(
                "the model has no label; say which node to predict with --label, or judge its alerts with --truth"
            ),
            _ => bail!("choose one of {} with --label", network.listing(&labels)),
        };
        if let Some(label) = label {
            spec.nodes.0[label.index()].1.label = true;
        }
        spec.watch = Some(label.iter().map(|&label| network[label].name.clone()).collect());
        let truth = self.truth.as_deref().map(|truth| truth_node(truth, &network)).transpose()?;
        spec.nodes.0.extend(truth.clone());
        let network = Network::new(&spec)?.for_backtest(self.carry_labels);
        let truth = truth.and_then(|(name, _)| network.id(&name));

        let (mut score, mut service) =
            (Score::new(&network, label, truth), Service::new(Engine::new(network.clone())));
        let feed = Feed::new(sources(&self.files)?, self.table.reading());
        let tally = feed.through(&mut service, |batch| score.add(&network, batch))?;
        let data = Vec::from_iter(self.files.iter().map(|file| file.display().to_string()));
        let (model, date) = (
            self.model.model.display().to_string(),
            jiff::Timestamp::now().strftime("%Y-%m-%d").to_string(),
        );
        let summary = score.summary(
            &network,
            self.weigh,
            Origin { model, data: data.clone(), date, rejected: tally.rejected },
        );
        let wanted = || network.listing(label.or(truth).as_slice());
        let summary = summary.with_context(|| {
            format!("no event in {} has the label {}", data.join(" or "), wanted())
        })?;
        if let Some(path) = &self.html {
            std::fs::write(path, summary.html())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let report =
            if self.json { serde_json::to_string(&summary)? + "\n" } else { summary.to_string() };
        std::io::stdout().write_all(report.as_bytes())?;
        Ok(super::status(tally))
    }
}

/// A label that stands alone, whose first state is that in which alerts should be raised.
fn truth_node(truth: &str, network: &Network) -> anyhow::Result<(Name, NodeSpec)> {
    let (field, value) = truth.split_once('=').unzip();
    let field = field.unwrap_or(truth);
    ensure!(!network.alerts().is_empty(), "--truth judges alerts, and the model has none");
    let is_input = network.read_fields().any(|read| read == field)
        && network.id(field).is_none_or(|node| !network[node].label);
    ensure!(!is_input, "the model reads {}, so that cannot judge it", quoted(field));
    let states = [value.unwrap_or("true"), if value.is_some() { "anything else" } else { "false" }]
        .map(|state| Spelled(state.into()));
    let usual = Words(["ok", "normal", "none", "healthy"].map(Name::from).into());
    let spec = NodeSpec {
        field: Some(field.into()),
        otherwise: Some(states[usize::from(value.is_some())].clone()),
        spellings: value.is_none().then(|| Named(vec![("false".into(), usual)])),
        states: Some(states.into()),
        table: Some(Rows::Row(vec![0.5; 2])),
        label: true,
        ..NodeSpec::default()
    };
    Ok((
        if network.id(field).is_some() {
            format!("{field} as the truth").into()
        } else {
            field.into()
        },
        spec,
    ))
}
