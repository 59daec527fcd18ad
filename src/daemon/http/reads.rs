//! Reads of one key, and of the model.

use axum::body::{Bytes, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusal::{Answer, JSON, Params, Refusal};
use super::shared::Context;
use crate::daemon::Conversation;
use crate::daemon::budget::{ALLOWANCE, Lease};
use crate::engine::Period;
use crate::engine::{Code, Rejection};
use crate::network::{Nanos, Network, NodeId};
use crate::service::{Operation, Question, page_limit};
use crate::wire::{Batch, Renderer};

/// Which key and nodes a request is about.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct About {
    pub key: Option<String>,
    nodes: Option<String>,
    pub at: Option<String>,
}

/// Which of a key's events a request is about.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Between {
    key: Option<String>,
    from: Option<String>,
    to: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    marks: bool,
}

fn time(network: &Network, text: Option<&str>) -> Result<Option<Nanos>, Rejection> {
    text.map(|text| crate::input::argument_time(&network.input, text)).transpose()
}

impl About {
    /// The nodes that are named, each once. A name may itself have a comma.
    pub fn nodes(&self, network: &Network) -> Result<Option<Vec<NodeId>>, Rejection> {
        let Some(list) = &self.nodes else { return Ok(None) };
        let names =
            if network.id(list).is_some() { vec![&**list] } else { list.split(',').collect() };
        crate::input::nodes(network, names)
    }
}

/// The response that has a batch's one reply.
pub(super) fn respond(batch: &mut Batch, mut renderer: Renderer) -> Response {
    let mut reply = Vec::new();
    match batch.is_slow_to_render() && renderer.style.show_estimates {
        true => tokio::task::block_in_place(|| renderer.render(batch, &mut reply)),
        false => renderer.render(batch, &mut reply),
    };
    match batch.rejections().next() {
        Some((_, rejection @ Rejection { code: Code::TooMany, .. })) => {
            Refusal::from(rejection.clone()).into_response()
        }
        Some(_) => (StatusCode::BAD_REQUEST, JSON, reply).into_response(),
        None => (JSON, reply).into_response(),
    }
}

async fn query(conversation: &Conversation, about: About, with_estimates: bool) -> Answer {
    let (key, mut renderer) = (about.key.clone(), conversation.renderer.clone());
    let question = move |network: &Network| {
        Ok(Operation::Query(Question {
            nodes: about.nodes(network)?,
            at: time(network, about.at.as_deref())?,
            brief: !with_estimates,
            ..Question::default()
        }))
    };
    renderer.style.show_estimates = with_estimates;
    Ok(respond(&mut conversation.engine.request(key, None, question).await?.batch, renderer))
}

pub(super) async fn beliefs(State(shared): Context, Params(about): Params<About>) -> Answer {
    query(&shared.conversation, about, false).await
}

pub(super) async fn estimates(State(shared): Context, Params(about): Params<About>) -> Answer {
    query(&shared.conversation, about, true).await
}

pub(super) async fn history(State(shared): Context, Params(between): Params<Between>) -> Answer {
    let (Between { key, from, to, limit, marks }, conversation) = (between, &shared.conversation);
    let question = move |network: &Network| {
        let (from, to) = (time(network, from.as_deref())?, time(network, to.as_deref())?);
        Ok(Operation::History(Period { from, to, limit: page_limit(limit)?, marks }))
    };
    let mut answered = conversation.engine.request(key, None, question).await?;
    Ok(respond(&mut answered.batch, conversation.renderer.clone()))
}

pub(super) async fn model(State(shared): Context, headers: HeaderMap) -> Response {
    let schema = shared.conversation.engine.schema();
    let tag = [(header::ETAG, format!("\"{:x}\"", schema.edition))];
    let known = headers
        .get_all(header::IF_NONE_MATCH)
        .iter()
        .flat_map(|tags| tags.to_str())
        .flat_map(|tags| tags.split(','));
    if known
        .map(|known| known.trim().trim_start_matches("W/"))
        .any(|known| known == "*" || known == tag[0].1)
    {
        return (StatusCode::NOT_MODIFIED, tag).into_response();
    }
    let network = &schema.network;
    let names = |nodes: &[NodeId]| Value::from_iter(nodes.iter().map(|&id| &*network[id].name));
    let nodes = network.ids().map(|id| (id, &network[id])).map(|(id, node)| {
        json!({
            "name": node.name,
            "states": node.domain.states(),
            "parents": names(&node.parents),
            "label": node.label,
            "learns": node.learns(),
            "normal": node.is_normal(),
            "derive": network.program.output(id).and_then(|output| output.expression.as_ref()),
        })
    });
    let alerts = network.alerts().iter().map(|alert| {
        let state = alert.state().map(|(node, state)| &network[node].domain.states()[state]);
        let node = alert.node().map(|node| &network[node].name);
        json!({"name": alert.name, "node": node, "state": state, "on": alert.subject.name()})
    });
    let describe = || {
        let model = json!({
            "title": shared.settings.title,
            "nodes": Value::from_iter(nodes),
            "watch": names(network.watched()),
            "learn": network.learn,
            "alerts": Value::from_iter(alerts),
        });
        model.to_string()
    };
    (JSON, tag, tokio::task::block_in_place(describe)).into_response()
}

/// Counts a large answer against the budget until its client has taken it.
pub(super) async fn lease(State(shared): Context, response: Response) -> Answer {
    struct Leased(Bytes, #[expect(dead_code, reason = "it is only held")] Lease);
    impl AsRef<[u8]> for Leased {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    let size = response.body().size_hint().exact().map_or(0, |size| size as usize);
    let mut lease = shared.conversation.engine.budget.lease();
    if size <= ALLOWANCE {
        return Ok(response);
    } else if !lease.need(size) {
        return Err(Refusal::no_room("so large an answer"));
    }
    let (head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, size).await.map_err(std::io::Error::other)?;
    Ok(Response::from_parts(head, Bytes::from_owner(Leased(text, lease)).into()))
}
