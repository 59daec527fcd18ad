//! Who may ask: the token, and keeping other sites' pages out.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use tracing::warn;

use super::refusal::{Answer, Refusal};
use crate::daemon::socket::Token;
use crate::text::quoted;

/// A browser is to run and fetch only what this server gives it, and never inside another page.
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Debug)]
pub(super) struct Guard {
    /// The names that clients may know the server by.
    pub hosts: Vec<String>,
    pub token: Option<Token>,
}

pub(super) async fn token(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Answer {
    let given = request.headers().get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
    let given = given.and_then(|given| given.split_at_checked("Bearer ".len()));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
    if guard.token.as_ref().is_some_and(|token| !given.is_some_and(|(_, text)| token.is(text))) {
        warn!("refused an HTTP request whose token was missing or wrong");
        let message =
            "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`";
        return Err(Refusal(StatusCode::UNAUTHORIZED, "unauthorized", message.into()));
    }
    Ok(next.run(request).await)
}

pub(super) async fn origin(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Answer {
    if let Err(cause) = check(&guard, &request) {
        warn!("refused an HTTP request: {cause}");
        return Err(Refusal(StatusCode::FORBIDDEN, "forbidden", cause));
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

fn check(guard: &Guard, request: &Request) -> Result<(), String> {
    let text = |name| Some(String::from_utf8_lossy(request.headers().get(name)?.as_bytes()));
    let is_named = |authority: &Authority| {
        guard.hosts.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
    };
    // A page can have its own name point at this address. It still would not have the token.
    let host = text("host");
    if let Some(host) = host.as_deref().filter(|_| guard.token.is_none())
        && !host.parse().is_ok_and(|host| is_local(&host) || is_named(&host))
    {
        return Err(format!("the server is not known as {}; see --http-host", quoted(host)));
    }
    if let Some(origin) = text("origin") {
        let page = origin.parse::<Uri>().ok().and_then(|uri| uri.authority().cloned());
        // A proxy may have rewritten the host, and then the page has one of the given names.
        let is_ours = |page: Authority| {
            host.is_some_and(|host| page == *host) || (is_named(&page) && page.port().is_none())
        };
        if !page.is_some_and(is_ours) {
            return Err(format!("it comes from a page of another site, {}", quoted(&origin)));
        }
    }
    let follows_link = request.method() == Method::GET && request.uri().path() == "/";
    match text("sec-fetch-site").as_deref() {
        Some("cross-site" | "same-site") if !follows_link => {
            Err("it comes from a page of another site".into())
        }
        _ => Ok(()),
    }
}

/// Whether nobody else can decide where a host leads.
fn is_local(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}
