//! Lets in only the user who was shown the address. Other users reach loopback too, and so does any web page.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::data::hash::Sha;

const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

fn refusal(request: &Request, token: &str) -> Option<(StatusCode, &'static str)> {
    let value = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // Any port will do, since a tunnel may have another.
    let host = value(header::HOST).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    let in_the_address =
        request.uri().query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("token=")));
    let given = value(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")).or(in_the_address);
    if !["127.0.0.1", "localhost", "[::1]"].contains(&name) {
        Some((StatusCode::FORBIDDEN, "The Explorer answers only to 127.0.0.1 and localhost."))
    } else if value(header::ORIGIN).is_some_and(|origin| origin != format!("http://{host}")) {
        Some((StatusCode::FORBIDDEN, "The Explorer answers no other page."))
    } else {
        // How long a comparison of hashes takes says nothing of the token.
        (given.map(Sha::of) != Some(Sha::of(token)))
            .then_some((StatusCode::UNAUTHORIZED, "Open the address that `harness explore` printed, with its token."))
    }
}

pub async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&request, &token) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
