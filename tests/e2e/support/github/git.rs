//! The fake GitHub's git server, for a private repository.

use std::io::Write;
use std::process::{Command, Stdio};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::routes::Request;
use super::state::State;
use super::{GitHub, access};

impl GitHub {
    /// Serves a bare repository to holders of a token, and gives its address.
    pub fn host_privately(&self, bare: &str) -> String {
        self.change(|state| {
            state.hosted = Some(bare.into());
            format!("{}/{}.git", state.site, state.repo)
        })
    }
}

/// Speaks version 0 of git's protocol, whatever the client offers.
pub fn serve(state: &State, request: &Request) -> Response {
    let (Some(bare), Some(_)) = (&state.hosted, signed_in(state, request)) else {
        let challenge = [("www-authenticate", r#"Basic realm="GitHub""#)];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    };
    let is_first = request.method == "GET";
    let mut git = Command::new("git");
    git.args(["upload-pack", "--stateless-rpc"]).args(is_first.then_some("--advertise-refs"));
    let mut git = git.arg(bare).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(&request.body).unwrap();
    let (kind, heading) = match is_first {
        true => ("advertisement", "001e# service=git-upload-pack\n0000"),
        false => ("result", ""),
    };
    let body = [heading.as_bytes(), &git.wait_with_output().unwrap().stdout].concat();
    ([("content-type", format!("application/x-git-upload-pack-{kind}"))], body).into_response()
}

fn signed_in(state: &State, request: &Request) -> Option<&'static str> {
    let basic = BASE64_STANDARD.decode(request.header("authorization")?.strip_prefix("Basic ")?);
    access::holder(state, str::from_utf8(&basic.ok()?).ok()?.strip_prefix("x-access-token:")?)
}
