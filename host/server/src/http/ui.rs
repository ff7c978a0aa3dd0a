//! The web UI's files, and the answer for every path that is no route.

use std::{
    borrow::Cow,
    path::{Component, Path},
    sync::Arc,
};

use axum::{
    extract::State,
    http::{Method, Uri, header},
    response::{IntoResponse, Response},
};
use include_dir::{Dir, include_dir};

use crate::{
    app::App,
    problem::{Code, Outcome},
};

static EMBEDDED: Dir = include_dir!("$OUT_DIR/ui");

pub async fn serve(State(app): State<Arc<App>>, method: Method, uri: Uri) -> Outcome<Response> {
    let missing =
        || Code::NotFound.because(format!("there is nothing at {}; see /api/openapi.json", uri.path()));
    let name = match uri.path().strip_prefix('/').unwrap_or_default() {
        "" => "index.html",
        name => name,
    };
    let is_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    if !is_inside || !matches!(method, Method::GET | Method::HEAD) {
        return Err(missing());
    }
    let contents = match app.config.ui_folder.as_ref().map(|folder| folder.join(name)) {
        Some(path) => app.blocking(|_| Ok(std::fs::read(path).ok())).await?.map(Cow::Owned),
        None => EMBEDDED.get_file(name).map(|file| Cow::Borrowed(file.contents())),
    };
    let media_type = mime_guess::from_path(name).first_or_octet_stream();
    // The names in `assets` hold a hash of their contents.
    let caching = if name.starts_with("assets/") { "max-age=31536000, immutable" } else { "no-cache" };
    let headers = [(header::CONTENT_TYPE, media_type.as_ref()), (header::CACHE_CONTROL, caching)];
    Ok((headers, contents.ok_or_else(missing)?).into_response())
}
