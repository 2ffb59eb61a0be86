//! Who may ask the fake GitHub, and how often.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use super::GitHub;
use super::answers::Answer;
use super::routes::Request;
use super::state::{APP, BOT, RateLimit, State, now};

const APP_ID: i64 = 1234;
const INSTALLATION: &str = "99";
/// Requests that were on their way when a limit was announced arrive within this time.
const IN_FLIGHT: Duration = Duration::from_secs(2);

impl GitHub {
    /// Installs an App whose tokens last for `life`. Writes its private key, and gives its id.
    pub fn install_app(&self, key: &Path, life: Duration) -> i64 {
        let openssl = |line: &str, file: &Path| {
            let output = Command::new("openssl").args(line.split(' ')).arg(file).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            output.stdout
        };
        // GitHub hands out this form, PKCS #1.
        openssl("genrsa -traditional -out", key);
        let public = openssl("rsa -RSAPublicKey_out -outform DER -in", key);
        self.change(|state| (state.app_public_key, state.token_life) = (public, life));
        APP_ID
    }

    pub fn installation_tokens(&self) -> Vec<String> {
        self.state.borrow().installation_tokens.keys().cloned().collect()
    }
}

/// The login that a token acts as.
pub fn holder(state: &State, token: &str) -> Option<&'static str> {
    let is_apps = state.installation_tokens.get(token).is_some_and(|end| Timestamp::now() < *end);
    is_apps.then_some(APP).or((token == state.token).then_some(BOT))
}

/// The routes that take an App's JSON Web Token, and no other token.
pub fn as_app(state: &mut State, request: &Request, path: &[&str]) -> Option<Answer> {
    let is_signed = is_signed_by_app(state, request.bearer()).is_some();
    Some(match (request.method.as_str(), path) {
        (_, ["app", ..] | ["repos", _, _, "installation"]) if !is_signed => {
            Answer::error(401, "A JSON web token could not be decoded")
        }
        ("GET", ["repos", owner, name, "installation"])
            if format!("{owner}/{name}") == state.repo =>
        {
            let slug = APP.trim_end_matches("[bot]");
            Answer::new(200, json!({"id": INSTALLATION.parse::<i64>().unwrap(), "app_slug": slug}))
        }
        ("POST", ["app", "installations", INSTALLATION, "access_tokens"]) => {
            let token = format!("ghs_{APP_ID}_{}", state.installation_tokens.len());
            let expires_at = now() + state.token_life;
            state.installation_tokens.insert(token.clone(), expires_at);
            Answer::new(201, json!({"token": token, "expires_at": expires_at}))
        }
        (_, ["app", ..] | ["repos", _, _, "installation"]) => Answer::not_found(),
        _ => return None,
    })
}

fn is_signed_by_app(state: &State, jwt: &str) -> Option<()> {
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (signed, signature) = jwt.rsplit_once('.')?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &state.app_public_key);
    key.verify(signed.as_bytes(), &decode(signature)?).ok()?;
    let (header, claims) = signed.split_once('.')?;
    let (header, claims, now) = (json(header)?, json(claims)?, now().as_second());
    let is_timely =
        claims["iat"].as_i64()? <= now && (now..=now + 600).contains(&claims["exp"].as_i64()?);
    (header["alg"] == "RS256" && claims["iss"] == APP_ID && is_timely).then_some(())
}

pub fn rate_limited(state: &mut State, request: &Request) -> Option<Answer> {
    let too_many_writes = state.writes_in_last(60) >= 80 || state.writes_in_last(3_600) >= 500;
    if request.method != "GET" && too_many_writes {
        state.limit(RateLimit::Secondary, Duration::from_secs(60));
    }
    let (limit, now) = (state.limit.as_mut()?, SystemTime::now());
    let left = limit.until.duration_since(now).ok()?;
    if *limit.told.get_or_insert(now) + IN_FLIGHT < now {
        state.discourtesies.push("a request before the rate limit ended");
    }
    let rounded_up = |time: Duration| time.as_secs_f64().ceil();
    Some(match limit.kind {
        RateLimit::Primary => Answer::error(403, "API rate limit exceeded")
            .with("x-ratelimit-limit", 5_000)
            .with("x-ratelimit-remaining", 0)
            .with("x-ratelimit-reset", rounded_up(limit.until.duration_since(UNIX_EPOCH).unwrap())),
        RateLimit::Secondary => Answer::error(429, "You have exceeded a secondary rate limit.")
            .with("retry-after", rounded_up(left)),
    })
}
