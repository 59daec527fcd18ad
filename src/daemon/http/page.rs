//! The live page's files, which are built into the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($kind:literal: $($name:literal)+;)+) => {
        [$($((concat!("/page/", $name), $kind, include_str!(concat!("page/", $name))),)+)+]
    };
}

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "text/css; charset=utf-8": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript; charset=utf-8": "app.js" "api.js" "charts.js" "detail.js" "dom.js"
            "fleet.js" "graph.js" "labels.js" "layout.js" "timeline.js" "viewport.js";
    };
    let index = ("/", "text/html; charset=utf-8", include_str!("page/index.html"));
    files.into_iter().chain([index]).fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get(([(CONTENT_TYPE, kind)], text)))
    })
}
