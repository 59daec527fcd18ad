//! Questions about keys.

use super::engine::Engine;
use crate::engine::counts::RowId;
use crate::engine::event::Event;
use crate::engine::process::{pending, present};
use crate::engine::query::{
    self, Arm, Explanation, HistoryPage, KeyPage, Mpe, Period, Question, Survey, Trace,
};
use crate::engine::rejection::Result;
use crate::engine::report::{Report, Span, Update};
use crate::network::{ModelSpec, Nanos, NodeId};
use crate::text::Name;

impl Engine {
    /// The beliefs and every learning row of `nodes`, or of the watched nodes. Stores nothing.
    ///
    /// The readings of a `trial` beat standing ones as an event's would, for this answer alone.
    pub fn query(
        &mut self,
        key: Option<&str>,
        nodes: Option<&[NodeId]>,
        trial: Option<Event>,
        report: &mut Report,
    ) -> Result<Update> {
        self.answer_question(Question { key, nodes, trial, at: None, estimates: true }, report)
    }

    /// The same from the key's state at a past `time`, under the tables as they are now.
    pub fn query_at(
        &mut self,
        key: Option<&str>,
        nodes: Option<&[NodeId]>,
        time: Nanos,
        report: &mut Report,
    ) -> Result<Update> {
        self.answer_question(
            Question { key, nodes, trial: None, at: Some(time), estimates: true },
            report,
        )
    }

    pub(crate) fn answer_question(
        &mut self,
        question: Question,
        report: &mut Report,
    ) -> Result<Update> {
        query::answer_question(&mut self.store, question, report)
    }

    /// A key's beliefs and readings, with the messages that the newest of those send.
    pub(crate) fn trace_key(&mut self, question: Question, report: &mut Report) -> Result<Trace> {
        query::trace_key(&mut self.store, question, report)
    }

    /// Splits a node's belief into the support from above (π) and from below (λ), and says how far
    /// each reading moved it.
    pub fn explain(&mut self, key: Option<&str>, node: NodeId, report: &mut Report) -> Explanation {
        self.explain_state(key, node, None, None, report).expect("the present can be asked about")
    }

    /// The same for one `state` or for all, at the time `at` or else at the present.
    pub(crate) fn explain_state(
        &mut self,
        key: Option<&str>,
        node: NodeId,
        state: Option<usize>,
        at: Option<Nanos>,
        report: &mut Report,
    ) -> Result<Explanation> {
        query::explain_node(&mut self.store, key, node, state, at, report)
    }

    /// How many bits each candidate would tell about `target`, most first. By default the
    /// candidates are all the other nodes that have no reading and are not labels.
    pub fn next(
        &mut self,
        key: Option<&str>,
        target: NodeId,
        among: Option<&[NodeId]>,
    ) -> Vec<(NodeId, f64)> {
        query::rank_readings(&mut self.store, key, target, among)
    }

    /// The most probable explanation of a key's readings. It costs a pass over the whole network.
    pub fn mpe(&mut self, key: Option<&str>) -> Result<Mpe> {
        query::find_mpe(&mut self.store, key)
    }

    /// Up to `limit` keys, from a cursor that starts at zero. A key that exists throughout a
    /// listing is on exactly one page.
    pub fn keys(&self, cursor: u32, limit: usize) -> KeyPage {
        query::list_keys(&self.store, cursor, limit)
    }

    pub(crate) fn list_history(
        &mut self,
        key: Option<&str>,
        period: Period,
        report: &mut Report,
    ) -> HistoryPage {
        query::list_history(&mut self.store, key, period, report)
    }

    /// The rate of `state` in `row` for each of `keys`.
    pub(crate) fn list_rates(
        &mut self,
        keys: &[Name],
        row: RowId,
        state: usize,
    ) -> Result<Vec<Arm>> {
        query::list_rates(&mut self.store, keys, row, state)
    }

    /// The alerts that were last reported as raised for `keys`, or else for the first `limit` keys
    /// that have any.
    pub(crate) fn list_standing_alerts(
        &mut self,
        keys: Option<Vec<&Name>>,
        limit: usize,
        report: &mut Report,
    ) -> Vec<(Option<Name>, Span)> {
        query::list_standing_alerts(&mut self.store, keys, limit, report)
    }

    /// The next key of a `survey` from `cursor`, which starts at zero and is moved past that key.
    pub(crate) fn survey_next_key(
        &mut self,
        survey: &Survey,
        cursor: &mut u32,
        nodes: &[NodeId],
        report: &mut Report,
    ) -> Option<(Option<Name>, Update)> {
        query::survey_next_key(&mut self.store, survey, cursor, nodes, report)
    }

    /// `spec`, which this engine's network was made from, with the added nodes, and with the
    /// shared counts and one key's own as the data that it has `seen`.
    pub fn export(&mut self, mut spec: ModelSpec, key: Option<&str>) -> ModelSpec {
        spec.nodes.0.extend(self.added_nodes.iter().cloned());
        pending::finish_blocking_replays(&mut self.store, key);
        self.store.with_any_key(key, |key| {
            present::advance_to_present(key);
            query::export_counts(key, &mut spec);
        });
        spec
    }
}
