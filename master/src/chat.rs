//! Posts a notice to a chat's incoming webhook, as one JSON object that Slack and Discord both take.
//!
//! The webhook's address is a secret, so no error here quotes it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use domain::config::Chat;
use domain::report::Notice;
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, Request, StatusCode, Uri};
use http_body_util::Full;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::mail::SendError;
use crate::{blocking, secret};

const PATIENCE: Duration = Duration::from_secs(30);
const USUAL_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);
/// Discord takes 2,000 characters, and this counts bytes. Slack takes more, even with every byte escaped.
const LONGEST: usize = 2_000;
const LONGEST_SUBJECT: usize = 250;
/// Discord's flag for a message without previews of its links.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub async fn send(chat: &Chat, notice: &Notice) -> Result<(), SendError> {
    let unavailable = |why: String| SendError::Unavailable(format!("the chat's webhook {why}"));
    let address = secret::read(&chat.webhook).await;
    let address = address.map_err(|error| unavailable(format!("is not known: {error}")))?;
    let address = web_address(&address).ok_or_else(|| {
        unavailable(format!("in {} is not a web address", secret::describe(&chat.webhook)))
    })?;
    let (status, headers) = timeout(PATIENCE, post(address, payload(notice)))
        .await
        .map_err(|_| unavailable("does not answer".to_owned()))?
        .map_err(|error| unavailable(format!("cannot be reached: {}", error.root_cause())))?;
    match status {
        _ if status.is_success() => Ok(()),
        StatusCode::TOO_MANY_REQUESTS => Err(SendError::RateLimited(pause(&headers))),
        StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => {
            Err(SendError::Refused(format!("the chat's webhook answered {status}")))
        }
        // A webhook that was revoked or mistyped can be replaced, and the notice waits for that.
        _ => Err(unavailable(format!("answered {status}"))),
    }
}

fn web_address(text: &str) -> Option<Uri> {
    text.parse().ok().filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")))
}

async fn post(address: Uri, payload: Value) -> Result<(StatusCode, HeaderMap)> {
    #[allow(deprecated, reason = "ring lacks post-quantum algorithms, but needs only cc to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match address.scheme_str() {
        Some("https") => blocking(|| Ok(tls.with_native_roots()?)).await?,
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let connector = HttpsConnector::from((tcp, tls.with_no_client_auth()));
    let request = Request::post(address)
        .header(CONTENT_TYPE, "application/json")
        .header(USER_AGENT, concat!("buildwright/", env!("CARGO_PKG_VERSION")))
        .body(Full::new(Bytes::from(payload.to_string())))?;
    let response = Client::builder(TokioExecutor::new()).build(connector).request(request).await?;
    Ok((response.status(), response.headers().clone()))
}

/// Both say it in seconds, and Discord may give a fraction.
fn pause(headers: &HeaderMap) -> Duration {
    let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let asked = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    asked.unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE)
}

/// Slack reads `text` and Discord `content`. Each ignores the other's keys.
fn payload(notice: &Notice) -> Value {
    let content = message(notice);
    // In Slack every mention and every disguised link opens with `<`, even inside a code block.
    let text = content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "text": text,
        "unfurl_links": false,
        "unfurl_media": false,
        "content": content,
        "allowed_mentions": {"parse": []},
        "flags": SUPPRESS_EMBEDS,
    })
}

/// The notice as code, which neither chat formats. Neither has a longer fence, so backticks become quotes.
fn message(notice: &Notice) -> String {
    let subject = notice.subject.replace('`', "'").replace(char::is_control, " ");
    let subject = &subject[..subject.floor_char_boundary(LONGEST_SUBJECT)];
    let wrap = |body: &str| format!("`{subject}` {}\n```\n{body}\n```", notice.url);

    let body = notice.body.trim_end().replace('`', "'");
    let room = LONGEST.saturating_sub(wrap("\n…").len());
    if body.len() <= room {
        return wrap(&body);
    }
    // Half a command is worse than none.
    let fitting = &body[..body.floor_char_boundary(room)];
    let lines = fitting.rsplit_once('\n').map_or(fitting, |(whole, _)| whole);
    wrap(&format!("{lines}\n…"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(subject: &str, body: &str) -> Notice {
        Notice {
            thread: "incident-7".to_owned(),
            occasion: "flaky".to_owned(),
            subject: subject.to_owned(),
            body: body.to_owned(),
            url: "https://ci.example.org/incidents/7".parse().unwrap(),
        }
    }

    #[test]
    fn a_notice_mentions_nobody_and_stays_in_its_block() {
        let hostile = "```\n<!channel> @everyone <@U1> & [a](b)";
        insta::assert_snapshot!(format!("{:#}", payload(&notice(hostile, hostile))["text"]), @r#""`''' &lt;!channel&gt; @everyone &lt;@U1&gt; &amp; [a](b)` https://ci.example.org/incidents/7\n```\n'''\n&lt;!channel&gt; @everyone &lt;@U1&gt; &amp; [a](b)\n```""#);
        assert_eq!(payload(&notice("s", hostile))["allowed_mentions"], json!({"parse": []}));
    }

    #[test]
    fn a_long_notice_ends_after_a_whole_line_within_discords_limit() {
        let long = message(&notice(&"é".repeat(900), &"ninja check-é\n".repeat(900)));
        assert!(long.len() <= LONGEST && long.ends_with("\nninja check-é\n…\n```"), "{long}");
        assert!(message(&notice("s", &"é".repeat(9_000))).len() <= LONGEST);
    }

    #[test]
    fn a_pause_is_as_long_as_the_chat_asks_within_reason() {
        let asked =
            |value: &str| pause(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]));
        assert_eq!(asked("1.5"), Duration::from_millis(1_500));
        assert_eq!((asked("-1"), asked("1e12")), (USUAL_PAUSE, LONGEST_PAUSE));
    }
}
