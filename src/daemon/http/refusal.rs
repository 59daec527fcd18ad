//! Errors about a whole request, in the shape that errors about a line have.

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;

use crate::daemon::Stopped;
use crate::engine::{Code, Rejection};
use crate::wire::Renderer;

pub(super) const JSON: [(header::HeaderName, &str); 1] =
    [(header::CONTENT_TYPE, "application/json")];

/// A status, with the code and the message of its body.
#[derive(Debug)]
pub(super) struct Refusal(pub StatusCode, pub &'static str, pub String);

pub(super) type Answer<T = Response> = Result<T, Refusal>;

impl Refusal {
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, "bad_request", message.into())
    }

    pub fn no_room(what: &str) -> Self {
        Code::TooMany
            .because(format!("the server's buffers have no room now for {what}; try again"))
            .into()
    }

    /// Nothing can answer now, and it is worth trying again.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message.into())
    }
}

impl From<Rejection> for Refusal {
    fn from(Rejection { code, message, .. }: Rejection) -> Self {
        let status = match code {
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::TooMany => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, code.as_str(), message)
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Refusal::unavailable(error.to_string())
    }
}

impl From<Stopped> for Refusal {
    fn from(stopped: Stopped) -> Self {
        std::io::Error::from(stopped).into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.0, JSON, advice, Renderer::refusal(self.1, &self.2)).into_response()
    }
}

/// The whole response to a client that there is no room for, whatever it asks.
pub(in crate::daemon) fn busy(message: &str) -> Vec<u8> {
    let body = Renderer::refusal("too_many", message);
    let head = format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\n\
         connection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    [head.into_bytes(), body].concat()
}

/// The parameters after `?`.
pub(super) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(parameters)) => Ok(Self(parameters)),
            Err(error) => {
                let cause =
                    std::error::Error::source(&error).map_or(error.body_text(), |e| e.to_string());
                Err(Refusal::bad_request(format!("a parameter is wrong: {cause}")))
            }
        }
    }
}
