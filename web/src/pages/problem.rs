//! The page for a request that cannot be served.

use askama::Template;
use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};

use super::{Frame, render};
use crate::error;

#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    sentence: String,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Page {
    frame: Frame,
    title: &'static str,
    sentence: String,
}

impl Problem {
    pub fn no_page() -> Self {
        let sentence = "There is no page at this address. A builder is at `builders/NAME`, a build at \
                        `builds/ID`, a log at `builds/ID/steps/NUMBER`, and an incident at `incidents/ID`.";
        Self { status: StatusCode::NOT_FOUND, sentence: sentence.to_owned() }
    }

    pub fn bad_query(sentence: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, sentence }
    }

    pub fn page(self, frame: Frame) -> Response {
        let Self { status, sentence } = self;
        let title = status.canonical_reason().unwrap_or("Error");
        (status, render(&Page { frame, title, sentence })).into_response()
    }
}

/// A page needs the request's [`Frame`], so a handler's problem travels in its response as far as [`explain`].
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

pub async fn wrong_method(method: Method) -> Problem {
    let sentence = if method.is_safe() {
        "This address is where a button sends its form, so opening it has done nothing. Sign in, and \
         press the button on its page."
    } else {
        "This address does not take that method, and nothing was done. The routes for programs are \
         described at `api/v1/openapi.json`."
    };
    Problem { status: StatusCode::METHOD_NOT_ALLOWED, sentence: sentence.to_owned() }
}

pub async fn explain(frame: Frame, mut response: Response) -> Response {
    match response.extensions_mut().remove::<Problem>() {
        Some(problem) => problem.page(frame),
        None => response,
    }
}

impl From<master::Error> for Problem {
    fn from(cause: master::Error) -> Self {
        Self { status: error::status(&cause), sentence: error::sentence(&cause) }
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_query(format!("{rejection}."))
    }
}
