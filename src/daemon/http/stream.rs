//! Updates as server-sent events.

use std::convert::Infallible;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};

use super::reads::{About, respond};
use super::refusal::{Answer, Params, Refusal};
use super::shared::Context;
use crate::network::Network;
use crate::service::{Operation, Subscription};

pub(super) async fn stream(State(shared): Context, Params(about): Params<About>) -> Answer {
    if about.at.is_some() {
        return Err(Refusal::bad_request("/stream has no `at`; for the past, GET /history"));
    }
    let (engine, mut renderer) =
        (&shared.conversation.engine, shared.conversation.renderer.clone());
    let (mailbox, keys) = (engine.hub.join(), about.key.as_ref().map(|key| [key.into()].into()));
    let key = about.key.clone();
    let subscribe = move |network: &Network| {
        Ok(Operation::Subscribe(Subscription::new(network, keys, about.nodes(network)?)?.into()))
    };
    let mut granted = engine.request(key, Some(mailbox.client), subscribe).await?.batch;
    if granted.rejected() > 0 {
        return Ok(respond(&mut granted, renderer));
    }
    let mut first = Vec::new();
    renderer.render(&mut granted, &mut first);
    let later = stream::unfold(
        (shared.clone(), mailbox, renderer),
        |(shared, mailbox, mut renderer)| async move {
            let delivery =
                shared.conversation.engine.next_update(&mailbox, &mut shared.stop.clone()).await?;
            Some((delivery.text(&mut renderer), (shared, mailbox, renderer)))
        },
    );
    // A carriage return would end an event, and in JSON is only white space.
    let event = |line: &str| Ok::<_, Infallible>(Event::default().data(line.replace('\r', " ")));
    let events = stream::iter([first]).chain(later).flat_map(move |text| {
        stream::iter(Vec::from_iter(String::from_utf8_lossy(&text).lines().map(event)))
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new()))
        .into_response())
}
