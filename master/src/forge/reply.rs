//! What a forge answered, and whether asking again could help.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ForgeError;

/// GitHub asks for at least this when it names no time.
const FIRST_WAIT: Duration = Duration::from_secs(60);
/// No limit of GitHub's lasts longer.
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);
const LONGEST_MESSAGE: usize = 300;

pub struct Reply {
    pub method: Method,
    pub url: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// The body of a success. octocrab's own models require fields that both forges leave out.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ForgeError> {
        if !self.status.is_success() {
            return Err(self.error());
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let Self { method, url, .. } = self;
            let advice = "check the forge's `api_url` and `repo`";
            ForgeError::Unavailable(format!("{method} {url} gave no API reply ({error}); {advice}"))
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether the list goes on after the `seen` items up to this page's end. Some of Gitea's have no `Link`.
    pub fn has_more_than(&self, seen: usize) -> bool {
        let total = self.header("x-total-count").and_then(|total| total.parse().ok());
        self.header("link").is_some_and(|links| links.contains(r#"rel="next""#))
            || total.is_some_and(|total: usize| total > seen)
    }

    /// The time by the forge's clock, which ours may be ahead of.
    pub fn date(&self) -> Option<Timestamp> {
        DateTimeParser::new().parse_timestamp(self.header("date")?).ok()
    }

    /// The request and its answer, for a sentence.
    pub fn summary(&self) -> String {
        let Self { method, url, status, .. } = self;
        let message = self.message();
        let said = if message.is_empty() { message } else { format!(" ({message})") };
        format!("{method} {url} answered {status}{said}")
    }

    /// How long to wait, if this is a rate limit that follows `earlier` others in a row.
    pub fn rate_limit(&self, earlier: u32, now: Timestamp) -> Option<Duration> {
        let says = |words: &str| self.message().to_lowercase().contains(words);
        let named = self.named_wait(now);
        let limited = match self.status {
            StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::FORBIDDEN => named.is_some() || says("rate limit"),
            StatusCode::UNPROCESSABLE_ENTITY => says("submitted too quickly"),
            _ => false,
        };
        let growing = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(earlier));
        limited.then(|| named.unwrap_or(growing).clamp(Duration::from_secs(1), LONGEST_WAIT))
    }

    fn named_wait(&self, now: Timestamp) -> Option<Duration> {
        let number = |name| self.header(name)?.parse::<u64>().ok();
        let until_reset = || {
            number("x-ratelimit-remaining").filter(|remaining| *remaining == 0)?;
            let now = self.date().unwrap_or(now).as_second().unsigned_abs();
            Some(number("x-ratelimit-reset")?.saturating_sub(now))
        };
        number("retry-after").or_else(until_reset).map(Duration::from_secs)
    }

    /// What an operator can mend, such as a token's rights, is worth retrying.
    fn error(&self) -> ForgeError {
        let message = self.message();
        let about_rights =
            ["token", "not accessible by", "permission"].iter().any(|word| message.contains(word));
        let (is_final, advice) = match self.status.as_u16() {
            301..=308 => (false, "; check the forge's `api_url` and `repo`"),
            401 => (false, "; the token is wrong or has expired"),
            403 if about_rights => (false, "; the token lacks a permission"),
            404 => {
                (false, "; check the forge's `api_url` and `repo`, and that the token may read it")
            }
            // It gives no reason, so it is a proxy's and not the forge's.
            403 if message.is_empty() => (false, ""),
            403 | 413 | 422 | 423 => (self.method != Method::GET, ""),
            410 => (true, ""),
            _ => (false, ""),
        };
        let sentence = format!("{}{advice}", self.summary());
        if is_final { ForgeError::Refused(sentence) } else { ForgeError::Unavailable(sentence) }
    }

    /// The forge's own words, on one line. A proxy's page of HTML has none.
    fn message(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        // `errors` may be a string, or a list of strings or of objects.
        let errors = &body["errors"];
        let details = errors.as_array().map_or(std::slice::from_ref(errors), Vec::as_slice);
        let parts = [&body].into_iter().chain(details);
        let parts: Vec<&str> =
            parts.filter_map(|part| part.as_str().or(part["message"].as_str())).collect();
        parts.join(": ").replace(char::is_control, " ").chars().take(LONGEST_MESSAGE).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(status: u16, headers: &[(&str, &str)], body: Value) -> Reply {
        let headers = headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap()));
        Reply {
            method: Method::POST,
            url: "U".to_owned(),
            status: StatusCode::from_u16(status).unwrap(),
            headers: headers.collect(),
            body: body.to_string().into(),
        }
    }

    #[test]
    fn the_wait_is_the_one_named_or_else_grows_from_a_minute() {
        let wait = |status, headers: &[(&str, &str)], message: &str, earlier| {
            let reply = reply(status, headers, json!({"message": message}));
            reply.rate_limit(earlier, Timestamp::from_second(100).unwrap()).map(|d| d.as_secs())
        };
        let (spent, reset) = (("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "160"));
        let date = ("date", "Thu, 01 Jan 1970 00:00:10 GMT");
        assert_eq!(wait(403, &[("retry-after", "7"), spent, reset], "", 0), Some(7));
        assert_eq!(wait(403, &[spent, reset], "", 0), Some(60));
        assert_eq!(wait(403, &[spent, reset, date], "", 0), Some(150));
        assert_eq!(wait(403, &[], "You have exceeded a secondary rate limit", 2), Some(240));
        assert_eq!(wait(429, &[], "", 99), Some(3_600));
        assert_eq!(wait(422, &[], "was submitted too quickly", 0), Some(60));
        assert_eq!(wait(403, &[("x-ratelimit-remaining", "9"), reset], "locked", 0), None);
        assert_eq!(wait(201, &[spent, reset], "", 0), None);
    }

    #[test]
    fn a_refusal_gives_the_forges_reason_in_any_of_its_shapes() {
        for errors in [json!("too\nlong"), json!(["too long"]), json!([{"message": "too long"}])] {
            let error = reply(422, &[], json!({"message": "Invalid", "errors": errors})).error();
            let expected = "POST U answered 422 Unprocessable Entity (Invalid: too long)";
            assert!(matches!(&error, ForgeError::Refused(why) if why == expected), "{error:?}");
        }
    }

    #[test]
    fn a_report_outlasts_a_token_with_too_few_rights() {
        let message = "Resource not accessible by personal access token";
        let error = reply(403, &[], json!({"message": message})).error();
        assert!(matches!(error, ForgeError::Unavailable(_)), "{error:?}");
    }
}
