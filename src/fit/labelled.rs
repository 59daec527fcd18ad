//! Choosing a model that predicts a label.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::backtest::{BLOCKS, Backtest, Loss};
use super::cases::Cases;
use super::draft::{Draft, Prior};
use super::features::{self, Allowed, Feature};
use super::search::{Search, Sensor};
use super::{Guesses, Layout, Log};
use crate::network::{NodeSpec, Spelled};
use crate::text::{Name, quoted};

/// The half-lives that are tried for the counts, in cases.
const HALF_LIVES: [f64; 4] = [8000.0, 2000.0, 500.0, 120.0];
/// The pooling that sensors are looked for under, in case keys are too unlike to share any.
const UNLIKE_KEYS: f64 = 8.0;

impl Draft {
    /// `progress` is called as each sensor is added.
    pub fn labelled(
        layout: &Layout,
        log: &Log,
        guesses: &Guesses,
        progress: impl Fn(),
    ) -> Result<Self> {
        let (entries, label) = (log.entries(), &layout.columns[0]);
        let classes = label.spec.states.as_ref().map_or(2, Vec::len);
        let most = (120_000 / classes).clamp(4000, 24_000).min(8_000_000 / layout.columns.len());
        let cases = Cases::new(layout, &entries, log.events, most)?;
        ensure!(
            !cases.list.is_empty(),
            "no label has readings to go with; check that the files name their key alike, and that the labels' times lie among the readings'"
        );
        let backtest = Backtest::new(&cases.list, classes);
        let mut features = features::raw(&cases)?;
        let ranked = Vec::from_iter(
            Search::new(&backtest, &features, None).ranking().into_iter().map(|at| &features[at]),
        );
        let derived = features::derived(&cases, &ranked, allowed(&cases, log, &features, guesses))?;
        features.extend(derived);

        let is_kept = |feature: &Feature| {
            !feature.is_derived
                && guesses.keep.iter().any(|name| layout.columns[feature.columns[0]].name == name)
        };
        let forced = Vec::from_iter(features.iter().positions(is_kept));
        let run = |by_key| {
            let mut search = Search::new(&backtest, &features, by_key);
            search.fit_each_alone();
            for _round in 0..2 {
                while search.grow(&forced).is_some() {
                    progress();
                }
                search.review(&forced);
            }
            if log.keys() > 1 {
                search.choose_pooling();
            }
            search
        };
        // Keys can learn tables of their own only if labels go on coming.
        let by_key =
            (guesses.labels_continue && log.keys() > 1 && cases.list.len() > 20 * log.keys())
                .then(|| run(Some(UNLIKE_KEYS)));
        let shared = run(None);
        let search = by_key
            .filter(|by_key| by_key.loss().total() < 0.95 * shared.loss().total())
            .unwrap_or(shared);
        let half_life = guesses.labels_continue.then(|| half_life(&search)).flatten();
        Ok(Assembly {
            cases: &cases,
            features: &features,
            search: &search,
            keys: log.keys(),
            half_life,
        }
        .draft(&Search::new(&backtest, &[], None)))
    }
}

/// With no times, rows are taken to be in order if some measurement is much like its last value, and
/// neither the label nor a measurement is what they are sorted by.
fn allowed(cases: &Cases, log: &Log, raw: &[Feature], guesses: &Guesses) -> Allowed {
    let is_timed = cases.entries.iter().all(|entry| entry.time.is_some());
    let runs = cases.list.chunk_by(|a, b| (a.class, a.key) == (b.class, b.key)).count();
    let numbers = || {
        raw.iter()
            .filter(|feature| feature.states().is_none())
            .map(|feature| Vec::from_iter(feature.values.iter().copied().filter(|x| x.is_finite())))
    };
    let is_sorted = |values: Vec<f64>| {
        values.iter().dedup().nth(9).is_some()
            && (values.is_sorted() || values.iter().rev().is_sorted())
    };
    let persists = |values: Vec<f64>| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        values.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum::<f64>()
            < values.iter().map(|x| (x - mean).powi(2)).sum()
    };
    let seems_ordered = || {
        runs > 2 * cases.classes
            && (guesses.labels_continue || (numbers().any(persists) && !numbers().any(is_sorted)))
    };
    let memory =
        cases.layout.is_long || if is_timed { log.was_in_order() } else { seems_ordered() };
    Allowed {
        memory,
        clock: is_timed && memory,
        last_label: memory && guesses.labels_continue && cases.count_per.is_none(),
        baselines: log.keys() >= 5,
    }
}

/// The one under which the later cases are best predicted from the earlier ones, if any helps.
fn half_life(search: &Search) -> Option<f64> {
    let later = |half_life| search.forward_loss(half_life).0[BLOCKS / 3..].iter().sum::<f64>();
    let best = HALF_LIVES
        .map(|half_life| (later(half_life), half_life))
        .into_iter()
        .min_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 + 1.0 < later(f64::INFINITY)).then_some(best.1)
}

struct Assembly<'a> {
    cases: &'a Cases<'a>,
    features: &'a [Feature],
    search: &'a Search<'a>,
    keys: usize,
    half_life: Option<f64>,
}

impl Assembly<'_> {
    fn mean(&self, loss: Loss) -> String {
        format!("{:.3}", loss.total() / self.cases.list.len() as f64)
    }

    fn name(&self, feature: usize) -> Name {
        let (feature, columns) = (&self.features[feature], &self.cases.layout.columns);
        let name = match feature.is_derived {
            false => return columns[feature.columns[0]].name.clone(),
            true if feature.columns.len() > 2 => format!("last of {}", feature.columns.len()),
            true => feature.expression.replace('`', ""),
        };
        let is_taken = |name: &String| columns.iter().any(|column| column.name == name);
        (0..)
            .map(|marks| name.clone() + &"_".repeat(marks))
            .find(|name| !is_taken(name))
            .unwrap_or(name)
            .into()
    }

    fn draft(&self, guessing: &Search) -> Draft {
        let Self { cases, search, features, .. } = *self;
        let (layout, label) = (cases.layout, &cases.layout.columns[0]);
        let mut draft = Draft::new(layout, vec![label.name.clone()]);
        draft.spec.count_per = cases.count_per.map(|unit| Spelled(unit.into()));
        let note = format!(
            "The truth. Its held-out log loss is {}, where guessing has {}.",
            self.mean(search.loss()),
            self.mean(guessing.loss())
        );
        self.add(
            &mut draft,
            (label.name.clone(), label.spec.clone()),
            (None, search.root_pooling),
            note,
        );
        search.sensors.iter().for_each(|sensor| self.add_sensor(&mut draft, sensor));
        let is_used = |column: usize| {
            search.sensors.iter().any(|sensor| features[sensor.feature].columns.contains(&column))
        };
        for (_, column) in layout.columns.iter().enumerate().skip(1).filter(|(at, _)| !is_used(*at))
        {
            draft.leave_out(
                &column.name,
                if column.is_number() {
                    "no cut of it adds to the predictions"
                } else {
                    "it adds nothing to the predictions"
                },
            );
        }
        if search.sensors.is_empty() {
            draft.warnings.push("no field predicts the label; see the comments, try --keep A,B for fields that matter only together, and check that the label's rows or times go with the readings".into());
        }
        draft
    }

    fn add_sensor(&self, draft: &mut Draft, sensor: &Sensor) {
        let (feature, name, columns) =
            (&self.features[sensor.feature], self.name(sensor.feature), &self.cases.layout.columns);
        let spec = match feature.is_derived {
            true => NodeSpec {
                derive: Some(feature.expression.as_str().into()),
                ..feature.spec.clone()
            },
            false => columns[feature.columns[0]].spec.clone(),
        };
        let parents = [columns[0].name.clone()]
            .into_iter()
            .chain(sensor.links.iter().map(|&link| self.name(link)))
            .collect();
        let edges = Some(sensor.edges.clone()).filter(|edges| !edges.is_empty());
        let meaning =
            if feature.is_derived { format!("{}. ", feature.meaning) } else { String::new() };
        let links = [
            "",
            " The link allows for what the two say together.",
            " The links allow for what the three say together.",
        ][sensor.links.len()];
        let note = format!(
            "{meaning}Without its table, the held-out log loss is {}.{links}",
            self.mean(self.search.loss_without(sensor))
        );
        if !feature.is_derived && self.search.gives_away(sensor) {
            let name = quoted(&name);
            draft.warnings.push(format!(
                "{name} gives the label away; if it is not known beforehand, pass --ignore {name}"
            ));
        }
        self.add(
            draft,
            (name, NodeSpec { parents, edges, ..spec }),
            (Some(sensor.strength), sensor.pooling),
            note,
        );
    }

    fn add(
        &self,
        draft: &mut Draft,
        (name, mut spec): (Name, NodeSpec),
        (strength, pooling): (Option<f64>, Option<f64>),
        mut note: String,
    ) {
        let scale = self.cases.scale;
        spec.half_life = self
            .half_life
            .map(|cases| Spelled((cases * scale).round().max(1.0).to_string().into()));
        // Keys that are hardly alike, or only two, have nothing to tell each other.
        let is_pooled = pooling > Some(2.0) && self.keys > 2;
        note += match pooling {
            Some(_) if is_pooled => {
                " Keys differ, so each learns its own, starting from the fleet's."
            }
            Some(_) => " Keys differ widely, so each learns its own.",
            None => "",
        };
        let prior = Prior {
            strength: strength.map(|strength| strength * scale),
            by_key: pooling.map(|pooling| (pooling * scale, is_pooled)),
        };
        draft.add(name, spec, prior, note);
    }
}
